//! Divides a hybrid model between its trees and its other members, by their predictions for the validation rows.
//!
//! The shares minimise a *cost* in units of log likelihood. It is the validation loss, plus a penalty for leaving the
//! shares that were expected, plus a price for each member that is used.

use gbm_base::{ErrorKind, Result};
use gbm_members::{Problem, ResponseKind};
use gbm_model::model::ObjectiveKind;

use crate::plan::SearchPlan;
use crate::search::{Search, TrialResult};

/// Shares are multiples of one over this.
const PARTS: usize = 40;
/// The search moves this many parts at a time, and then fewer. A member may be worth its price only with a
/// large share.
const MOVES: [usize; 6] = [32, 16, 8, 4, 2, 1];
/// A member that is as good as the trees is expected to get this share. The expectation falls to 0 as its loss rises
/// to `POOR_EXCESS` above theirs.
const EXPECTED_SHARE: f64 = 1.0 / 6.0;
const POOR_EXCESS: f64 = 0.25;
/// The penalty for a squared distance of 1 from the expected shares.
const PENALTY: f64 = 10.0;
/// A poor member's gain may be luck, so it must be at least this.
const PRICE_OF_POOR_MEMBER: f64 = 1.0;
/// If the targets' kurtosis is above this, a few huge ones decide the loss, so each row counts for less.
const MAX_ORDINARY_KURTOSIS: f64 = 10.0;

/// How far a gain on the validation rows is trusted.
#[derive(Clone, Copy)]
pub(super) struct Trust {
    /// The fraction of a row that each validation row counts as.
    worth_of_row: f64,
    /// What a member must gain on each row. For a squared error, it is half of the fraction by which the loss falls.
    price_per_row: f64,
    /// The factor on the members' odds against the trees.
    odds: f64,
}

impl Trust {
    /// `has_drift` is whether the trees will carry a drift forward, which their trials did not.
    pub fn of(plan: &SearchPlan, problem: &Problem, has_drift: bool) -> Self {
        let (price_per_row, odds) = match (plan.holdout.is_later(), has_drift) {
            // The price is for the time and the space that a member takes. A refit improves the trees more than it.
            (false, _) => (3e-4, if plan.refit { 0.8 } else { 1.0 }),
            // One period's rows share their luck, and the next period may be unlike it.
            (true, false) => (0.025, 0.4),
            (true, true) => (0.2, 0.4),
        };
        let worth_of_row = match problem.response_kind {
            ResponseKind::Probability => 1.0,
            _ => (MAX_ORDINARY_KURTOSIS / kurtosis(&problem.responses.values)).min(1.0),
        };
        Self { worth_of_row, price_per_row, odds }
    }
}

fn kurtosis(values: &[f32]) -> f64 {
    let mean_of =
        |term: &dyn Fn(f64) -> f64| values.iter().map(|&value| term(value.into())).sum::<f64>() / values.len() as f64;
    let mean = mean_of(&|value| value);
    mean_of(&|value| (value - mean).powi(2).powi(2)) / mean_of(&|value| (value - mean).powi(2)).powi(2)
}

/// Sets the weights of the search's other members, each to at most its entry in `max_shares`.
/// The trees keep at least one part, so that they still rank the features.
pub(super) fn choose_shares(
    search: &mut Search,
    objective: &ObjectiveKind,
    max_shares: &[f64],
    trust: Trust,
) -> Result<()> {
    let Some(costs) = Costs::measure(search, objective, trust)? else {
        set_weights(search, &vec![0; max_shares.len()], 1.0);
        return Ok(());
    };
    let is_allowed = |parts: &Vec<usize>| {
        parts.iter().sum::<usize>() < PARTS && parts.iter().zip(max_shares).all(|(&parts, &max)| share(parts) <= max)
    };
    let mut parts = vec![0; max_shares.len()];
    let mut cost = costs.of(search, &parts)?;
    for size in MOVES {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for moved in moves_from(&parts, size).into_iter().filter(is_allowed) {
                let moved_cost = costs.of(search, &moved)?;
                if moved_cost < cost {
                    (parts, cost, has_moved) = (moved, moved_cost, true);
                }
            }
        }
    }
    let (total, odds) = (share(parts.iter().sum()), trust.odds);
    set_weights(search, &parts, odds / (odds * total + 1.0 - total));
    Ok(())
}

fn share(parts: usize) -> f64 {
    parts as f64 / PARTS as f64
}

/// Returns each way to move `size` parts between two members, or between one and the trees.
fn moves_from(parts: &[usize], size: usize) -> Vec<Vec<usize>> {
    let holders = || (0..parts.len()).map(Some).chain([None]);
    let moved = |(from, to): (Option<usize>, Option<usize>)| {
        let mut moved = parts.to_vec();
        if let Some(from) = from {
            moved[from] = moved[from].checked_sub(size)?;
        }
        to.into_iter().for_each(|to| moved[to] += size);
        (from != to).then_some(moved)
    };
    holders().flat_map(|from| holders().map(move |to| (from, to))).filter_map(moved).collect()
}

struct Costs {
    loss_of_trees: f64,
    is_log_loss: bool,
    trust: Trust,
    /// For each member alone: 1 if it is as good as the trees, and 0 if it is poor.
    qualities: Vec<f64>,
}

impl Costs {
    /// Returns `None` if the trees' loss is 0, or undefined.
    fn measure(search: &mut Search, objective: &ObjectiveKind, trust: Trust) -> Result<Option<Self>> {
        let n_members = search.other_members.len();
        let Some(loss_of_trees) = loss_with(search, &vec![0; n_members])?.filter(|loss| loss.is_normal()) else {
            return Ok(None);
        };
        let quality = |member: usize| {
            let alone = Vec::from_iter((0..n_members).map(|other| if other == member { PARTS } else { 0 }));
            let excess = loss_with(search, &alone)?.map(|loss| (loss - loss_of_trees) / loss_of_trees.abs());
            Ok(excess.map_or(0.0, |excess| (1.0 - excess / POOR_EXCESS).clamp(0.0, 1.0)))
        };
        let qualities = (0..n_members).map(quality).collect::<Result<_>>()?;
        let is_log_loss = *objective == ObjectiveKind::LogLoss && search.best().params.metric.is_none();
        Ok(Some(Self { loss_of_trees, is_log_loss, trust, qualities }))
    }

    fn of(&self, search: &mut Search, parts: &[usize]) -> Result<f64> {
        let Some(loss) = loss_with(search, parts)? else { return Ok(f64::INFINITY) };
        let (rows, change) =
            (self.trust.worth_of_row * search.total_validation_rows() as f64, loss - self.loss_of_trees);
        // Log loss is minus a log likelihood already. Any other loss is taken to be like a squared error.
        let (mut cost, price_per_row) = match self.is_log_loss {
            true => (rows * change, self.trust.price_per_row * self.loss_of_trees),
            false => {
                (rows * libm::log((1.0 + change / self.loss_of_trees.abs()).max(1e-9)) / 2.0, self.trust.price_per_row)
            }
        };
        let mut total_distance = 0.0;
        for (&parts, quality) in parts.iter().zip(&self.qualities) {
            let distance = share(parts) - quality * EXPECTED_SHARE;
            total_distance += distance;
            cost += PENALTY * distance * distance;
            if parts > 0 {
                cost += rows * price_per_row + (1.0 - quality) * PRICE_OF_POOR_MEMBER;
            }
        }
        // The trees' share is as far from what was expected as the others' total is.
        Ok(cost + PENALTY * total_distance * total_distance)
    }
}

fn set_weights(search: &mut Search, parts: &[usize], factor: f64) {
    search.other_members.iter_mut().zip(parts).for_each(|(member, &parts)| member.weight = factor * share(parts));
}

/// Returns the validation loss if the other members have these parts, or `None` if it is undefined.
fn loss_with(search: &mut Search, parts: &[usize]) -> Result<Option<f64>> {
    set_weights(search, parts, 1.0);
    let result = match search.blended_loss(&search.scaled_weights(search.inverse_temperature), false) {
        // A member may take a formula outside its domain.
        Err(error) if error.kind() == ErrorKind::Data => None,
        result => result?,
    };
    Ok(result.map(|result| TrialResult::new(&search.best().params, result, result).loss))
}
