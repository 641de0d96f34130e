//! Builds a model's record of its training, which the functions `summary` and `history` show.

use gbm_model::model::{RoundLosses, TrainingSummary};
use gbm_model::options::OptionSpec;
use gbm_model::options::declared::*;
use serde_json::{Value, json};

use super::fit_result::Fits;
use crate::context::FitRows;
use crate::input::COMPUTED_TARGET;
use crate::validation::Holdout;

pub(super) fn summarise(fits: &Fits, fit_rows: FitRows) -> TrainingSummary {
    let (dataset, fit) = (fit_rows.dataset, &fits.fits[fits.reported]);
    let mut history = Vec::new();
    if let Some(init_model) = dataset.job.init_model {
        history.clone_from(&init_model.data.summary.history);
        history.resize(init_model.data.n_rounds(), RoundLosses { train_loss: None, validation_loss: None });
    }
    history.extend(&fit.report.history);
    TrainingSummary {
        rows: Some(fit_rows.counts.len() as u64),
        skipped_rows: Some(dataset.skipped_rows as u64),
        train_loss: fits.fits[0].ensemble.train_loss,
        validation_loss: fit.report.validation_loss,
        target: Some(dataset.job.target.name().to_owned()).filter(|name| name != COMPUTED_TARGET),
        holdout: fits.holdout.clone(),
        options: resolved_options(fits, fit_rows).to_string(),
        notes: fits.notes.clone(),
        history,
        distributions: dataset.distributions.clone(),
    }
}

/// Returns the options that the user gave, together with the defaults that training chose, as a JSON object.
/// Per-row options and `init_model` are left out.
fn resolved_options(fits: &Fits, fit_rows: FitRows) -> Value {
    let (dataset, fit) = (fit_rows.dataset, &fits.fits[fits.reported]);
    let (config, plan, params) = (dataset.job.config, &fit.plan, &fit.report.params);
    let mut options = config.summary_options.clone();
    // A null removes an option that was given but had no effect.
    let mut set = |option: &OptionSpec, value: Value| match value {
        Value::Null => options.remove(option.name()),
        value => options.insert(option.name().into(), value),
    };

    let objective = &fit_rows.loss_stats.objective;
    if let Some(formula) = objective.formula() {
        set(FORMULA, json!(formula.text));
        set(FORMULA_LINK, json!(formula.link.name()));
    } else {
        set(OBJECTIVE, json!(objective.name()));
    }
    if let Some((_, option, _)) = PARAMETERS.iter().find(|(owner, ..)| *owner == objective.name()) {
        match objective.parameters() {
            [] => None,
            [number] if !option.takes_list() => set(option, json!(number)),
            numbers => set(option, json!(numbers)),
        };
    }
    if !dataset.task.labels.is_empty() {
        set(LABELS, json!(dataset.task.labels));
    }

    set(EFFORT, json!(plan.effort.or(config.effort).map(|effort| effort.name())));
    set(N_TREES, json!(fits.rounds()));
    set(LEARNING_RATE, json!(params.learning_rate));
    set(MAX_LEAVES, json!(params.tree.max_leaves));
    set(MAX_BINS, json!(dataset.max_bins));
    set(MIN_LEAF_ROWS, json!(params.tree.min_leaf_rows));
    set(MIN_LEAF_HESSIAN, json!(params.tree.min_leaf_hessian));
    set(MIN_GAIN, json!(params.tree.min_gain));
    set(L1, json!(params.tree.l1));
    set(L2, json!(params.tree.l2));
    set(ROW_SAMPLE, json!(params.row_sample));
    set(FEATURE_SAMPLE, json!(params.tree.feature_sample));
    set(SEED, json!(config.seed));
    set(EARLY_STOPPING, json!(fit.report.trial_patience));
    set(REFIT, json!((plan.holdout != Holdout::None).then_some(plan.refit)));
    set(VALIDATION_FRACTION, json!(plan.holdout.fraction()));
    options.sort_keys();
    options.into()
}
