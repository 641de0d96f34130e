//! Plans the refit, which boosts each chosen candidate again on all the rows, at a lower learning rate.

use super::candidates::{Candidate, Search};
use crate::boost::Ending;
use crate::context::FitContext;
use crate::plan::{BoostParams, DEFAULT_ROUNDS};

/// What limits the rounds for later rows is change over time, so a longer history counts as at most this much longer.
const MAX_GROWTH_OF_HISTORY: f64 = 1.25;
/// A run with a rising rate starts with smaller steps, so it can take this many times the rounds before it overfits.
const RISING_RATE_ROUNDS_FACTOR: f64 = 1.15;
/// A run is halved if it would take more than this fraction of the time of all the runs.
const MAX_SHARE_OF_ONE_RUN: f64 = 0.6;
/// Halving doubles the learning rate, so that must have been divided by at least this.
const MIN_DIVISOR_TO_HALVE: f64 = 1.25;
/// The factor on the learning rate of a preset whose trial was still improving at its limit on rounds.
const UNFINISHED_RATE_FACTOR: f64 = 1.4;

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
    /// Whether two runs at twice the learning rate may take its place.
    pub may_halve: bool,
}

impl FinalRun {
    /// Returns the only run of a fit that has no validation rows.
    pub fn unvalidated(params: BoostParams) -> Self {
        Self { weight: 1.0, trial_params: params.clone(), params, expected_gam_rounds: 0, may_halve: false }
    }

    /// Returns roughly how long the run takes, relative to other runs on the same rows.
    pub fn cost(&self) -> f64 {
        self.params.rounds as f64 * (self.params.tree.max_leaves as f64).sqrt()
    }
}

/// Returns a final run for each candidate of a finished search.
pub(crate) fn plan_refits(context: &FitContext, search: &Search) -> Vec<FinalRun> {
    let (prior_gains, total_divisor) = (mean_gains(search), total_divisor(context, search));
    let plan_refit = |candidate| plan_refit(context, search, candidate, total_divisor, &prior_gains);
    search.candidates.iter().map(plan_refit).collect()
}

/// Returns how many times a trial's rounds the refit needs at the same learning rate.
pub(super) fn growth_of_refit(context: &FitContext, search: &Search) -> f64 {
    if !context.plan.stops_early {
        return 1.0;
    }
    // The refit has more rows than a trial, so it can take a few more rounds before it overfits.
    let rows = context.dataset.observations(context.counts) as f64;
    let max_growth = if context.plan.holdout.is_later() { MAX_GROWTH_OF_HISTORY } else { f64::INFINITY };
    let row_factor = libm::pow(max_growth.min(rows / search.mean_train_rows), 0.8);
    if context.plan.has_free_rate(context.dataset.job.config) {
        RISING_RATE_ROUNDS_FACTOR * row_factor
    } else {
        row_factor
    }
}

/// Returns the factor on a candidate's rounds, which its learning rate is divided by.
fn divisor_of(candidate: &Candidate, total_divisor: f64) -> f64 {
    (total_divisor * candidate.weight).max(1.0)
}

/// Returns the plan's total divisor, lowered as far as its budgets for rounds and for leaves demand.
fn total_divisor(context: &FitContext, search: &Search) -> f64 {
    let (plan, growth) = (context.plan, growth_of_refit(context, search));
    let is_within_budgets = |&total_divisor: &f64| {
        let total = |amount: &dyn Fn(&Candidate) -> f64| -> f64 {
            search
                .candidates
                .iter()
                .map(|candidate| growth * divisor_of(candidate, total_divisor) * amount(candidate))
                .sum()
        };
        total(&|candidate| candidate.mean_rounds() * candidate.params.round_cost()) <= plan.round_budget
            && total(&|candidate| candidate.mean_leaves()) <= plan.leaf_budget
    };
    let largest = if plan.has_free_rate(context.dataset.job.config) { plan.learning_rate_divisor } else { 1.0 };
    let divisors = std::iter::successors(Some(largest), |divisor| Some(0.95 * divisor));
    divisors.take_while(|&divisor| divisor > 1.0).find(is_within_budgets).unwrap_or(1.0)
}

fn plan_refit(
    context: &FitContext,
    search: &Search,
    candidate: &Candidate,
    total_divisor: f64,
    prior_gains: &[f64],
) -> FinalRun {
    let (config, plan) = (context.dataset.job.config, context.plan);
    let divisor = divisor_of(candidate, total_divisor);
    let rounds = if search.found_split {
        (candidate.mean_rounds() * growth_of_refit(context, search) * divisor).round() as usize
    } else if plan.stops_early {
        // No trial could split, so none says how many rounds to grow. The validation rows may make a split possible.
        DEFAULT_ROUNDS
    } else {
        candidate.params.rounds
    };

    // A trial that was still improving at its limit on rounds needs more progress, and not only smaller steps.
    let hit_round_limit = candidate.trials.iter().any(|trial| matches!(trial.run.ending, Ending::RoundLimit { .. }));
    let rate_divisor = if hit_round_limit && plan.has_free_rate(config) {
        libm::pow(divisor, 0.75) / UNFINISHED_RATE_FACTOR
    } else {
        divisor
    };
    let trial_params = candidate.fixed_params();
    FinalRun {
        weight: candidate.weight * search.inverse_temperature,
        params: BoostParams {
            rounds: rounds.min(config.n_trees.unwrap_or(usize::MAX)),
            learning_rate: candidate.params.learning_rate / rate_divisor,
            has_rising_rate: plan.has_free_rate(config),
            prior_gains: prior_gains.into(),
            ..trial_params.clone()
        },
        expected_gam_rounds: if trial_params.gam_init { candidate.trials[0].run.gam_rounds } else { 0 },
        trial_params,
        may_halve: rate_divisor >= MIN_DIVISOR_TO_HALVE && search.found_split,
    }
}

/// If one run would take most of the time, replaces it by two that threads can boost side by side. Each has half the
/// rounds at twice the learning rate, and their average is about as good.
pub(crate) fn halve_longest_run(runs: &mut Vec<FinalRun>) {
    let total_cost: f64 = runs.iter().map(FinalRun::cost).sum();
    let is_too_long = |run: &FinalRun| run.may_halve && run.cost() > MAX_SHARE_OF_ONE_RUN * total_cost;
    if let Some(index) = runs.iter().position(is_too_long) {
        let FinalRun { weight, params, .. } = &mut runs[index];
        *weight /= 2.0;
        params.rounds = params.rounds.div_ceil(2);
        params.learning_rate *= 2.0;
        let twin = FinalRun { params: params.with_seed_variant(1 << 16), ..runs[index].clone() };
        runs.insert(index + 1, twin);
    }
}

/// Returns each feature's gain, averaged over the trials by the candidates' weights.
///
/// The refit's feature weights start from these gains, so that it cannot miss a feature that the trials found by luck.
pub(crate) fn mean_gains(search: &Search) -> Vec<f64> {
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
