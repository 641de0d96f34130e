//! The result of one boosting run.

use gbm_model::model::{Encoding, RoundLosses};

use super::trees::Trees;

pub(crate) struct Run<'a> {
    /// The raw score of each output before the first tree.
    pub base_scores: Vec<f64>,
    /// The numbers derived from categories and text, which the trees' splits refer to.
    pub encodings: Vec<Encoding>,
    /// The number of rounds that were kept. With early stopping, that is the round with the lowest validation loss.
    pub rounds: usize,
    /// The trees of the kept rounds.
    pub trees: Trees<'a>,
    /// How many of the first rounds are the trees of a GAM initialisation. Early stopping keeps all of those or none.
    pub gam_rounds: usize,
    /// The losses before the first round, and after each round that was tried.
    pub losses: Vec<RoundLosses>,
    /// Whether any tree had a split, even a tree that was not kept.
    pub found_split: bool,
    /// Each feature's total gain in the kept trees.
    pub gains: Vec<f64>,
    /// The number of leaves in the kept trees.
    pub leaves: usize,
    pub ending: Ending,
}

impl Run<'_> {
    /// Returns the validation loss after the last kept round.
    pub fn validation_loss(&self) -> Option<f64> {
        self.losses[self.rounds].validation_loss
    }

    /// Returns the losses after each round that was tried.
    pub fn history(&self) -> Vec<RoundLosses> {
        self.losses[1..].into()
    }

    /// Returns the number of kept rounds that follow the GAM initialisation.
    pub fn grown_rounds(&self) -> usize {
        self.rounds.saturating_sub(self.gam_rounds)
    }
}

/// Why a run ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// It grew the planned rounds, or it stopped early.
    Done,
    /// It was to stop early, but its validation metric was undefined in every round.
    MetricUndefined,
    /// It reached the limit on rounds before it could stop early.
    RoundLimit { is_falling_fast: bool },
}
