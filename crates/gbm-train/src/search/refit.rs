//! Plans the refit, which boosts each chosen candidate again on all the rows, at a lower learning rate.

use super::candidates::{Candidate, Search};
use crate::boost::Ending;
use crate::context::FitContext;
use crate::plan::{BoostParams, DEFAULT_ROUNDS};

/// What limits the rounds for later rows is change over time, so a longer history counts as at most this much longer.
const MAX_GROWTH_OF_HISTORY: f64 = 1.25;

/// A boosting run on all the rows, whose trees will be part of the model.
#[derive(Clone)]
pub(crate) struct FinalRun {
    /// The factor on the run's trees.
    pub weight: f64,
    pub params: BoostParams,
    /// The rounds that a GAM initialisation is likely to add. Only the progress report uses this.
    pub expected_gam_rounds: usize,
    /// The settings of a trial that stands in for this run on other folds. It does not stop early.
    pub trial_params: BoostParams,
}

impl FinalRun {
    /// Returns the only run of a fit that has no validation rows.
    pub fn unvalidated(params: BoostParams) -> Self {
        Self { weight: 1.0, trial_params: params.clone(), params, expected_gam_rounds: 0 }
    }
}

/// Returns a final run for each candidate of a finished search.
pub(crate) fn plan_refits(context: &FitContext, search: &Search) -> Vec<FinalRun> {
    let prior_gains = mean_gains(search);
    search.candidates.iter().map(|candidate| plan_refit(context, search, candidate, &prior_gains)).collect()
}

fn plan_refit(context: &FitContext, search: &Search, candidate: &Candidate, prior_gains: &[f64]) -> FinalRun {
    let (config, plan) = (context.dataset.job.config, context.plan);
    let runs = || candidate.trials.iter().map(|trial| &trial.run);

    // The refit has more rows than a trial, so it can take a few more rounds before it overfits.
    let rows = context.dataset.observations(context.counts) as f64;
    let max_growth = if plan.holdout.is_later() { MAX_GROWTH_OF_HISTORY } else { f64::INFINITY };
    let row_factor = if plan.stops_early { libm::pow(max_growth.min(rows / search.mean_train_rows), 0.8) } else { 1.0 };
    let rounds_at_trial_rate = candidate.mean_rounds() * row_factor;

    let may_lower_rate = plan.stops_early && config.n_trees.is_none() && config.learning_rate.is_none();
    let total_divisor = plan.learning_rate_divisor.min(plan.refit_round_budget / rounds_at_trial_rate);
    let divisor =
        if may_lower_rate { (total_divisor * candidate.weight).clamp(1.0, plan.max_preset_divisor) } else { 1.0 };
    let rounds = if search.found_split {
        (rounds_at_trial_rate * libm::pow(divisor, 1.05)).round() as usize
    } else if plan.stops_early {
        // No trial could split, so none says how many rounds to grow. The validation rows may make a split possible.
        DEFAULT_ROUNDS
    } else {
        candidate.params.rounds
    };

    // A trial that was still improving at its limit on rounds needs more progress, and not only smaller steps.
    let hit_round_limit = runs().any(|run| matches!(run.ending, Ending::RoundLimit { .. }));
    let rate_divisor = if hit_round_limit { divisor.sqrt() } else { divisor };
    let trial_params = candidate.fixed_params();
    FinalRun {
        weight: candidate.weight * search.inverse_temperature,
        params: BoostParams {
            rounds: rounds.min(config.n_trees.unwrap_or(usize::MAX)),
            learning_rate: candidate.params.learning_rate / rate_divisor,
            prior_gains: prior_gains.into(),
            ..trial_params.clone()
        },
        expected_gam_rounds: if trial_params.gam_init { candidate.trials[0].run.gam_rounds } else { 0 },
        trial_params,
    }
}

/// Returns each feature's gain, averaged over the trials by the candidates' weights.
///
/// The refit's feature weights start from these gains, so that it cannot miss a feature that the trials found by luck.
fn mean_gains(search: &Search) -> Vec<f64> {
    let mut mean_gains = vec![0.0; search.best().trials[0].run.gains.len()];
    for Candidate { trials, weight, .. } in &search.candidates {
        for trial in trials {
            for (mean, gain) in mean_gains.iter_mut().zip(&trial.run.gains) {
                *mean += weight / trials.len() as f64 * gain;
            }
        }
    }
    mean_gains
}
