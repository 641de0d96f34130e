//! Favours the features that have gained most so far, so that chance seldom chooses one that does not matter.
//!
//! A feature that matters only beside another gains nothing at first. So that it is not shut out, the favour sets in
//! slowly, and some rounds go without.

use gbm_model::model::Tree;

/// Each feature's share of the gain is raised by this much, and by a part that fades by this factor each round.
const MIN_SHARE: f64 = 1e-4;
const FADING: f64 = 0.85;
/// After so many rounds comes one with no favour.
const OPEN_EVERY: usize = 5;

pub(super) struct FeatureWeights {
    focus: f64,
    gains: Vec<f64>,
    rounds: usize,
    /// The factor on each feature's gains in the next round, or empty.
    pub factors: Vec<f64>,
}

impl FeatureWeights {
    /// `known` has each feature's gain in earlier runs, or is empty.
    pub fn new(focus: f64, features: usize, known: &[f64]) -> Self {
        let gains = if known.is_empty() { vec![0.0; features] } else { known.into() };
        Self { focus, gains, rounds: 0, factors: Vec::new() }
    }

    /// Takes the trees of a round.
    pub fn learn(&mut self, trees: &[Tree]) {
        add_gains(&mut self.gains, trees);
        self.rounds += 1;
        self.factors.clear();
        if self.focus > 0.0 && !self.rounds.is_multiple_of(OPEN_EVERY) {
            let top = self.gains.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            let least = MIN_SHARE + 0.7 * libm::pow(FADING, self.rounds as f64);
            self.factors.extend(self.gains.iter().map(|gain| libm::pow(gain / top + least, self.focus)));
        }
    }
}

/// Adds each split's gain to that of its feature.
pub(super) fn add_gains(gains: &mut [f64], trees: &[Tree]) {
    trees.iter().flat_map(|tree| &tree.splits).for_each(|split| gains[split.feature as usize] += f64::from(split.gain));
}
