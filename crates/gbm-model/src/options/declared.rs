//! The one declaration of every option. Parsing reads it, and `make options` generates the Python types and the
//! manual's page from it. Users read the defaults and descriptions.

use gbm_base::limits;

use super::Kind::{self, *};
use super::spec::RowValues::*;
use super::{OptionSpec, Specs};
use crate::formula::Link;
use crate::model::ObjectiveKind;

/// Declares a constant for each option under one heading, and a constant that lists them all.
/// Each option is written `NAME = "name", kind, "default", "description";`.
macro_rules! options {
    ($list:ident, $group:literal: $($item:ident = $name:literal, $kind:expr, $default:literal, $text:literal;)+) => {
        $(pub const $item: &OptionSpec =
            &OptionSpec { name: $name, group: $group, kind: $kind, default: $default, description: $text };)+
        pub const $list: &[&OptionSpec] = &[$($item),+];
    };
}

const POSITIVE: Kind = Number("a number above 0", |x| x > 0.0);
const NOT_NEGATIVE: Kind = Number("a number of 0 or more", |x| x >= 0.0);
const FRACTION_OR_ALL: Kind = Number("a number above 0 and at most 1", |x| x > 0.0 && x <= 1.0);
const FRACTION: Kind = Number("a number between 0 and 1", |x| x > 0.0 && x < 1.0);

/// Every option of `train`.
pub const TRAINING: Specs = &[LOSS, SIZE, REGULARISATION, STOPPING, STRUCTURE, PER_ROW, RESOURCES];

options! { LOSS, "Loss":
    OBJECTIVE = "objective", Choice(ObjectiveKind::NAMES),
        "log_loss for a target of booleans, text, or only 0 and 1; otherwise squared_error", "The loss to minimise.";
    FORMULA = "loss", Formula, "none",
        "A custom loss to use instead of an objective, such as 'abs(prediction - target) / target'.";
    FORMULA_LINK = "link", Choice(Link::NAMES), "identity",
        "The link function of a custom loss, which relates the prediction to the raw score.";
    QUANTILES = "quantile", Levels, "0.5", "The quantile levels that the quantile objective predicts.";
    HUBER_DELTA = "huber_delta", POSITIVE, "the target's median absolute deviation",
        "The error at which the huber loss turns from squared to linear.";
    TWEEDIE_POWER = "tweedie_power", Number("a number between 1 and 2", |x| x > 1.0 && x < 2.0), "1.5",
        "The variance power of the tweedie objective: near 1 it is like poisson, near 2 like gamma.";
    LABELS = "labels", Labels, "the target's distinct values, sorted",
        "All of a classifier's labels. Give them when the training rows may lack some.";
    CLASS_WEIGHT = "class_weight", ClassWeights, "1 for each label",
        "A weight for each label, which multiplies the weight of its rows. This shifts the predicted probabilities.";
    BASE_SCORE = "base_score", Number("a number", |_| true), "the constant that minimises the loss",
        "The raw score that boosting starts from.";
}

/// The objectives that have a parameter, as (objective, option, default). A default of NaN is computed from the data.
pub const PARAMETERS: &[(&str, &OptionSpec, f64)] =
    &[("quantile", QUANTILES, 0.5), ("huber", HUBER_DELTA, f64::NAN), ("tweedie", TWEEDIE_POWER, 1.5)];

options! { SIZE, "Size":
    EFFORT = "effort", Choice(&["fast", "normal", "best"]), "normal, or no search if n_trees is given",
        "How much time training spends on tuning the options that you leave out, and on averaging models.";
    HYBRID = "hybrid", Flag, "false",
        "Whether the model may also have derived features, and members that are not trees. Such a model is usually more accurate, but it is slower, and exports cannot express those parts.";
    N_TREES = "n_trees", Integer(0, limits::ROUNDS as u64), "found by early stopping",
        "The number of boosting rounds. With early_stopping, it is the maximum.";
    LEARNING_RATE = "learning_rate", FRACTION_OR_ALL, "chosen from the number of rows, or from n_trees",
        "The factor that shrinks each tree's leaf values.";
    MAX_LEAVES = "max_leaves", Integer(2, limits::LEAVES as u64), "chosen by validation, or from max_depth",
        "The maximum number of leaves in a tree.";
    MAX_DEPTH = "max_depth", Integer(1, limits::LEAVES as u64), "no limit",
        "The maximum number of splits from the root to a leaf.";
    MAX_BINS = "max_bins", Integer(2, 65_535), "255, or more for a feature with many frequent categories",
        "The maximum number of bins for a feature. Splits are exact for a feature with no more distinct values than this.";
}

options! { REGULARISATION, "Regularisation":
    MIN_LEAF_ROWS = "min_leaf_rows", Integer(1, limits::ROWS as u64), "chosen by validation",
        "The minimum number of rows in a leaf.";
    MIN_LEAF_HESSIAN = "min_leaf_hessian", NOT_NEGATIVE, "0.001 times the mean weight",
        "The minimum sum of hessians in a leaf.";
    MIN_GAIN = "min_gain", NOT_NEGATIVE, "0", "The gain that a split must exceed.";
    L1 = "l1", NOT_NEGATIVE, "0", "The L1 penalty on leaf values.";
    L2 = "l2", NOT_NEGATIVE, "the mean weight, or for a log link a value from the gradients' dispersion",
        "The L2 penalty on leaf values.";
    ROW_SAMPLE = "row_sample", FRACTION_OR_ALL, "chosen by validation, or 1",
        "The fraction of rows sampled for each round.";
    FEATURE_SAMPLE = "feature_sample", FRACTION_OR_ALL, "chosen by validation, or 0.5",
        "The fraction of features that each split tries. Setting it to 1 also turns off random thresholds.";
    SEED = "seed", Integer(0, 1 << 53), "0", "The random seed for sampling, the validation set and the folds.";
}

options! { STOPPING, "Stopping":
    EARLY_STOPPING = "early_stopping", Integer(1, limits::ROUNDS as u64),
        "chosen from the learning rate, or off if n_trees is given",
        "Stops after this many rounds without a better validation loss, and keeps the best round.";
    VALIDATION_FRACTION = "validation_fraction", FRACTION,
        "chosen from the number of rows, if early stopping needs a validation set",
        "The fraction of rows to hold out as the validation set.";
    HOLDOUT = "holdout", Choice(&["auto", "random"]), "auto",
        "With auto, training looks for a time and for repeated customers, and validates on later rows and new customers. With random, it does not look.";
    GAP = "gap", Step, "none",
        "How long a target takes to be known, such as '6mo'. Rows this close before the validation set are not fitted in that trial.";
    METRIC = "metric", Text, "the objective's loss", "The metric to measure on the validation set.";
    REFIT = "refit", Flag, "true, or false if the validation option marks the validation set",
        "Trains again on all rows once the number of rounds and the options are chosen. Averaging models needs this.";
}

options! { STRUCTURE, "Structure":
    EXCLUDE = "exclude", Names, "none", "Columns, or fields of structs, to leave out of the features.";
    CATEGORICAL = "categorical", Names, "text columns that are not prose", "Features to treat as categorical.";
    TEXT = "text", Names, "text columns that are clearly prose",
        "Features to read as free text, by their words and word pairs.";
    MONOTONE = "monotone", Directions, "none",
        "Monotone constraints: as the feature rises, the score may only rise (1) or only fall (-1).";
    INTERACTIONS = "interactions", NameLists, "no constraint",
        "Interaction constraints: the sets of features that may share a path in a tree. Unlisted features form one more set.";
    INIT_MODEL = "init_model", Model, "none", "A model to continue boosting from. The result includes its trees.";
}

options! { PER_ROW, "Per row":
    WEIGHT = "weight", PerRow(NonNegativeNumbers), "1", "The weight of each row.";
    VALIDATION = "validation", PerRow(Booleans), "false",
        "True for the rows of the validation set, and false for the training rows.";
    OFFSET = "offset", PerRow(Numbers), "none",
        "A value added to each row's raw score. A model trained with an offset needs one to predict.";
    EXPOSURE = "exposure", PerRow(NonNegativeNumbers), "none",
        "For a log link: the time or amount at risk, which multiplies the prediction. A row with 0 is skipped.";
    EVENT = "event", PerRow(Booleans), "none",
        "For cox and concordance: true if the target is the time of an event, and false if the row is censored then.";
    TIME = "time", PerRow(Times), "a feature that is a date, or parts of one",
        "The time of each row. The latest rows are the validation set, and cross-validation uses forward folds.";
    GROUP = "group", PerRow(AnyValues), "found from the features, or each row is its own group",
        "Rows of one group stay on the same side of a validation split, and in the same fold. lambdarank ranks within each group.";
}

options! { RESOURCES, "Resources":
    THREADS = "threads", Integer(1, 1024), "all cores",
        "The maximum number of threads for one model, capped at the number of cores. It never changes the result.";
}

options! { FOLDING, "Cross-validation":
    FOLDS = "folds", Integer(2, limits::FOLDS as u64), "5", "The number of folds.";
    FOLD = "fold", PerRow(Integers), "none", "The fold of each row. Give this or folds.";
}

options! { SCORING, "Prediction":
    FIRST_ROUNDS = "n_trees", Integer(0, limits::ROUNDS as u64), "all",
        "The number of rounds to use, counted from the first.";
    SCORE_OFFSET = "offset", PerRow(Numbers), "none",
        "A value added to each row's raw score. It is required if the model was trained with one; 0 gives the plain rate.";
    SCORE_EXPOSURE = "exposure", PerRow(NonNegativeNumbers), "none",
        "For a log link: multiplies the prediction. It is required if the model was trained with one; 1 gives the rate.";
    UNSEEN = "unseen", Choice(&["missing", "error"]), "missing",
        "Whether a category that training never saw is treated as missing or is an error.";
}

options! { OUTPUT, "Prediction":
    LABEL = "label", Label, "true, 1 or yes", "The label whose probability or score to use.";
    QUANTILE = "quantile", FRACTION, "the model's only level",
        "The quantile level to use, for a model that has several.";
}

options! { LINK, "Prediction":
    RAW = "raw", Flag, "false", "Returns the raw score, such as log odds, instead of the prediction.";
}

options! { SURVIVING, "Prediction":
    AT = "at", PerRow(Numbers), "required",
        "The time at which to give the probability of survival, in the units of the target.";
}

options! { INTERVAL, "Prediction":
    COVERAGE = "coverage", FRACTION, "0.9", "The fraction of targets that the intervals should contain.";
}

options! { REASONING, "Reasons":
    TOP = "top", Integer(1, limits::FEATURES as u64), "3", "The maximum number of reasons for a row.";
    DIRECTION = "direction", Choice(&["up", "down", "both"]), "both",
        "Keeps the features that raise the score, those that lower it, or both.";
}

options! { DECIDING, "Metrics":
    POSITIVE_LABEL = "label", Label, "true, 1, or the second of two labels; with more labels, each in turn",
        "The positive label. All other labels count as negative.";
    THRESHOLD = "threshold", Number("a number", |_| true), "the likeliest label, or 0.5",
        "For accuracy, precision, recall and f1: the probability at which a row is classified as positive.";
    LIST = "group", PerRow(AnyValues), "all rows are one group", "For ndcg: the group within which each row is ranked.";
}

options! { MEASURING, "Metrics":
    PINBALL_LEVEL = "quantile", FRACTION, "0.5", "For pinball: the quantile level of the predictions.";
    POWER = "tweedie_power", Number("a number from 1 to 2", |x| (1.0..=2.0).contains(&x)), "1.5",
        "For tweedie_deviance: the variance power.";
}

options! { RANKING, "Thresholds and lift":
    EVENT_LABEL = "label", Label, "true, 1 or yes; lift uses a numeric target as it is",
        "The positive label, which high predictions stand for.";
}

options! { COSTS, "Thresholds and lift":
    THRESHOLD_POINTS = "points", Integer(1, limits::ROWS as u64), "100",
        "The maximum number of thresholds in the result.";
    FALSE_POSITIVE_COST = "false_positive_cost", NOT_NEGATIVE, "1",
        "The cost of classifying a negative row as positive.";
    FALSE_NEGATIVE_COST = "false_negative_cost", NOT_NEGATIVE, "1",
        "The cost of classifying a positive row as negative.";
}

options! { GAINS, "Thresholds and lift":
    BINS = "bins", Integer(1, limits::POINTS as u64), "10", "The number of bins. Tied predictions may leave fewer.";
}

options! { VARYING, "Dependence":
    FEATURE = "feature", Text, "required", "The feature to vary.";
    GRID_POINTS = "points", Integer(2, limits::POINTS as u64), "20",
        "The maximum number of the feature's values in the result.";
}

options! { HASHING, "Hash":
    HASH_SEED = "seed", Integer(0, 1 << 53), "0", "The seed of the hash. Different seeds give independent hashes.";
}

options! { FORECASTING, "Forecasts":
    HORIZON = "horizon", Integer(1, limits::FORECAST_STEPS as u64), "required",
        "The number of steps to forecast after each series' last value, or after until.";
}

options! { TIME_SERIES, "Forecasts":
    SERIES = "series", PerRow(AnyValues), "one series",
        "The series that each row belongs to. One model learns from all the series.";
    EVERY = "every", Step, "the longest step that lands on every time in the data",
        "The time step, such as '15m', '1h', '1d', '1bd' for business days, '1w', '1mo', '1q' or '1y'.";
    MISSING = "missing", Choice(&["zero", "gap"]), "gap, but an error if many rows are absent and no value is 0",
        "What an absent row means: a value of zero, or an unknown value.";
    UNTIL = "until", Time, "each series' last value",
        "The last time that is complete. Later values are ignored, and every series is forecast from there.";
    HOLIDAYS = "holidays", Holidays, "none", "The holidays whose effects to learn. The days around them count too.";
    TOTALS = "totals", Flag, "false",
        "Whether to add each leading subtotal of the series, with NULL in the other fields as ROLLUP gives.";
    SEASON = "season", Seasons, "a day and a week, or a year; for integer times, detected from the values",
        "The length of each seasonal cycle, in steps. 1 means no seasonality.";
    KNOWN = "features", PerRow(Structs), "none",
        "Features that are known in advance. Each future step needs a row with these features and a NULL value.";
    FORECAST_EFFORT = "effort", Choice(&["fast", "normal", "best"]), "normal",
        "How many training examples are sampled from the history.";
    FORECAST_SEED = "seed", Integer(0, 1 << 53), "0", "The random seed for sampling the training examples.";
}

options! { BACKTESTING, "Forecasts":
    CUTOFFS = "folds", Integer(1, limits::FOLDS as u64), "3",
        "The number of cutoffs to forecast from. They are one horizon apart.";
}

options! { FINDING_ANOMALIES, "Forecasts":
    NORMAL_COVERAGE = "coverage", FRACTION, "0.99", "The fraction of ordinary values that the band should contain.";
}

options! { IMPORTING, "Import":
    FEATURE_NAMES = "features", Names, "the file's names", "The features' names, in the model's order.";
    CLASSES = "labels", Labels, "0, 1 and so on", "A classifier's labels, in the order of its classes.";
    CATEGORIES = "categories", LabelLists, "the file's, or else the codes",
        "The values of each categorical feature, in the order of their codes.";
    HAD_OFFSET = "offset", Flag, "false",
        "Whether the model was trained with a base_margin or an init_score. Prediction then needs an offset.";
}
