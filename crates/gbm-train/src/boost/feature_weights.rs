//! Feature weights, which make splits favour the features that have gained most so far. Chance then seldom chooses a
//! feature that does not matter.
//!
//! A feature that matters only in an interaction gains nothing at first. So that it is not shut out, the weights phase
//! in over the first rounds, and some rounds ignore them.

use gbm_base::numeric::math::{exp, precise_ln};
use gbm_base::numeric::simd::dispatch;
use gbm_model::model::Tree;

/// Each feature's relative gain is raised by a floor of `MIN_FLOOR + INITIAL_FLOOR * FLOOR_DECAY^rounds`.
const MIN_FLOOR: f64 = 1e-4;
const INITIAL_FLOOR: f64 = 0.7;
const FLOOR_DECAY: f64 = 0.85;
/// One round in this many ignores the weights.
const UNWEIGHTED_EVERY: usize = 5;

pub(super) struct FeatureWeights {
    /// The power that a feature's relative gain is raised to. 0 turns the weights off.
    power: f64,
    /// Each feature's total gain so far.
    gains: Vec<f64>,
    finished_rounds: usize,
    /// The factor on each feature's split gains in the next round. It is empty if that round ignores the weights.
    pub factors: Vec<f64>,
}

impl FeatureWeights {
    /// `prior_gains` has each feature's gain in earlier runs, or is empty.
    pub fn new(power: f64, n_features: usize, prior_gains: &[f64]) -> Self {
        let gains = if prior_gains.is_empty() { vec![0.0; n_features] } else { prior_gains.into() };
        Self { power, gains, finished_rounds: 0, factors: Vec::new() }
    }

    /// Adds the gains of one round's trees, and sets the factors for the next round.
    pub fn update(&mut self, trees: &[Tree]) {
        add_gains(&mut self.gains, trees);
        self.finished_rounds += 1;
        self.factors.clear();
        if self.power > 0.0 && !self.finished_rounds.is_multiple_of(UNWEIGHTED_EVERY) {
            let max_gain = self.gains.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            self.factors.extend(&self.gains);
            dispatch(
                #[inline(always)]
                |_| {
                    let floor = MIN_FLOOR + INITIAL_FLOOR * exp(self.finished_rounds as f64 * precise_ln(FLOOR_DECAY));
                    for factor in &mut self.factors {
                        *factor = exp(self.power * precise_ln(*factor / max_gain + floor));
                    }
                },
            );
        }
    }
}

/// Adds each split's gain to its feature's entry in `gains`.
pub(super) fn add_gains(gains: &mut [f64], trees: &[Tree]) {
    for split in trees.iter().flat_map(|tree| &tree.splits) {
        gains[split.feature as usize] += f64::from(split.gain);
    }
}
