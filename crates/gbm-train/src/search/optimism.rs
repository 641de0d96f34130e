//! Estimates how much a validation loss is flattered by having been used to choose the model.

use gbm_model::model::TrainingSummary;

use super::candidates::{Candidate, Search};
use crate::boost::Run;

/// `init_model` is taken to have seen some of the rows if its loss on them is below this fraction of its own validation
/// loss.
const MAX_LOSS_FRACTION_IF_SEEN: f64 = 0.9;

/// Returns how much worse the validation result would be if no fold had chosen its own number of rounds.
///
/// Each trial stops at the round that suits its few validation rows best, partly by luck. The model instead gets the
/// mean of the trials' rounds. So each fold is measured here at the mean of the other folds' rounds.
pub(crate) fn of_early_stopping(search: &Search) -> f64 {
    let total_rows = search.total_validation_rows() as f64;
    let mut optimism = 0.0;
    for Candidate { trials, weight, params } in &search.candidates {
        if trials.len() < 2 || params.patience.is_none() {
            continue;
        }
        let total_rounds: usize = trials.iter().map(|trial| trial.run.grown_rounds()).sum();
        let trials_with_trees = trials.iter().filter(|trial| trial.run.rounds > 0).count();
        for (trial, &rows) in trials.iter().zip(&search.validation_rows) {
            let run = &trial.run;
            let others_have_trees = trials_with_trees > usize::from(run.rounds > 0);
            let others_rounds = (total_rounds - run.grown_rounds()) as f64 / (trials.len() - 1) as f64;
            let round = if others_have_trees { run.gam_rounds + others_rounds.round() as usize } else { 0 };
            optimism += weight * rows as f64 / total_rows * rise_at_round(run, round).unwrap_or(0.0);
        }
    }
    optimism
}

/// Returns how much a classifier's log loss is lowered by weighting `n_presets` presets on the validation rows.
///
/// By Akaike's criterion, each parameter that is fitted to those rows lowers their total loss by about 1. The presets'
/// weights are coarse and their predictions are alike, so each counts as three quarters of one.
pub(crate) fn of_weighting(search: &Search, n_presets: usize) -> f64 {
    if n_presets > 1 { 0.75 * n_presets as f64 / search.total_validation_rows() as f64 } else { 0.0 }
}

/// Returns a run's validation result at a round, or at the last that it tried, minus its result at its best round.
fn rise_at_round(run: &Run, round: usize) -> Option<f64> {
    Some(run.losses[round.min(run.losses.len() - 1)].validation_loss? - run.validation_loss()?)
}

/// Returns the factor by which a validation loss is too low because `init_model` was trained on some of those rows.
///
/// `starting_loss` is that model's loss on the validation rows. On rows that it has not seen, it would be about its loss
/// on random validation rows. On rows that it has seen, it would be about its training loss.
pub(crate) fn of_init_model(init_summary: &TrainingSummary, starting_loss: f64) -> f64 {
    let has_metric = serde_json::from_str(&init_summary.options)
        .is_ok_and(|options: serde_json::Value| options.get("metric").is_some());
    let unseen_loss =
        init_summary.holdout.as_ref().map_or(init_summary.validation_loss, |holdout| holdout.loss_on_random_rows);
    let (Some(seen_loss), Some(unseen_loss), false) = (init_summary.train_loss, unseen_loss, has_metric) else {
        return 1.0;
    };
    let loss = starting_loss.max(seen_loss);
    if loss > 0.0 && loss < MAX_LOSS_FRACTION_IF_SEEN * unseen_loss { unseen_loss / loss } else { 1.0 }
}
