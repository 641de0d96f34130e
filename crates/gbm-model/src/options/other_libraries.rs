//! The names that other libraries use for our options, objectives and metrics.
//! They are not aliases: they only improve errors.

/// Returns our name for another library's option.
pub(super) fn our_option_name(their_name: &str) -> Option<&'static str> {
    Some(match their_name {
        "n_estimators" | "num_iterations" | "num_boost_round" | "num_round" | "num_rounds" | "num_trees"
        | "nrounds" | "iterations" | "max_iter" | "num_iteration" | "ntree_limit" => "n_trees",
        "eta" | "shrinkage" | "shrinkage_rate" => "learning_rate",
        "num_leaves" | "max_leaf_nodes" => "max_leaves",
        "depth" => "max_depth",
        "max_bin" | "border_count" => "max_bins",
        "min_data_in_leaf" | "min_child_samples" | "min_samples_leaf" | "min_data" => "min_leaf_rows",
        "min_child_weight" | "min_sum_hessian_in_leaf" => "min_leaf_hessian",
        "gamma" | "min_split_gain" | "min_gain_to_split" | "min_split_loss" => "min_gain",
        "alpha" | "reg_alpha" | "lambda_l1" => "l1",
        "lambda" | "reg_lambda" | "lambda_l2" | "l2_leaf_reg" | "l2_regularization" => "l2",
        "subsample" | "bagging_fraction" => "row_sample",
        "feature_fraction"
        | "feature_fraction_bynode"
        | "colsample_bytree"
        | "colsample_bylevel"
        | "colsample_bynode"
        | "max_features"
        | "rsm" => "feature_sample",
        "random_state" | "random_seed" => "seed",
        "early_stopping_rounds" | "early_stopping_round" | "n_iter_no_change" | "patience" => "early_stopping",
        "eval_metric" | "scoring" => "metric",
        "loss_function" => "objective",
        "quantile_alpha" | "quantiles" => "quantile",
        "huber_slope" => "huber_delta",
        "tweedie_variance_power" => "tweedie_power",
        "scale_pos_weight" | "is_unbalance" | "class_weights" | "auto_class_weights" => "class_weight",
        "categorical_feature" | "categorical_features" | "cat_features" => "categorical",
        "text_features" => "text",
        "ignored_features" | "ignore_column" | "ignored_columns" => "exclude",
        "monotone_constraints" | "monotonic_cst" => "monotone",
        "interaction_constraints" | "interaction_cst" => "interactions",
        "xgb_model" | "warm_start" => "init_model",
        "sample_weight" => "weight",
        "eval_set" | "valid_sets" => "validation",
        "init_score" | "base_margin" | "baseline" => "offset",
        "qid" | "group_id" | "groups" => "group",
        "n_jobs" | "nthread" | "num_threads" | "thread_count" => "threads",
        "raw_score" | "output_margin" => "raw",
        "nfold" | "cv" | "n_splits" => "folds",
        _ => return None,
    })
}

/// Returns our name for another library's objective. A prefix, such as XGBoost's `reg:`, is ignored.
pub(super) fn our_objective_name(their_name: &str) -> Option<&'static str> {
    Some(match their_name.to_lowercase().rsplit(':').next()? {
        "regression" | "l2" | "mse" | "rmse" | "squarederror" => "squared_error",
        "regression_l1" | "l1" | "mae" | "absoluteerror" => "absolute_error",
        "binary" | "multiclass" | "logistic" | "softmax" | "softprob" | "cross_entropy" => "log_loss",
        "ndcg" | "pairwise" | "rank_xendcg" => "lambdarank",
        "poisson" => "poisson",
        "gamma" => "gamma",
        "tweedie" => "tweedie",
        _ => return None,
    })
}

/// Returns our name for another library's metric.
pub(crate) fn our_metric_name(their_name: &str) -> Option<&'static str> {
    Some(match their_name {
        "binary_logloss" | "multi_logloss" | "logloss" | "mlogloss" => "log_loss",
        "l1" => "mae",
        "l2" => "mse",
        "aucpr" => "average_precision",
        "quantile" => "pinball",
        _ => return None,
    })
}
