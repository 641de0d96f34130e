//! The options of one forecast or backtest, and the memory that it needs.

use gbm_base::Monitor;

/// The options of one forecast or backtest.
pub struct Request<'a> {
    /// The number of steps to forecast.
    pub horizon: usize,
    /// The season lengths in steps, in ascending order. With `None`, they follow from the time step or, if the times
    /// are integers, from the autocorrelation of the values.
    pub season_lengths: Option<Vec<usize>>,
    /// The fraction of the true values that the prediction intervals should contain.
    pub coverage: f64,
    pub effort: Effort,
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

/// The value of the option `effort`.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Fast,
    Normal,
    Best,
}

impl Effort {
    /// Returns the number of examples to which the training set of one model is sampled down.
    pub(crate) fn max_examples(self) -> usize {
        match self {
            Self::Fast => 50_000,
            Self::Normal => 200_000,
            Self::Best => 800_000,
        }
    }

    /// Returns the training option `effort` for the model of calendar and feature effects. A search among presets gains
    /// most on few values.
    pub(crate) fn for_effects_model(self, n_values: usize) -> &'static str {
        if self == Self::Best || (self == Self::Normal && n_values <= 20_000) { "normal" } else { "fast" }
    }
}

/// Estimates the memory of a forecast at the normal effort: a few copies of the series, and the training examples.
pub fn working_bytes(n_rows: usize) -> usize {
    const BYTES_PER_ROW: usize = 64;
    const EXAMPLES_PER_ROW: usize = 8;
    const BYTES_PER_EXAMPLE: usize = 1_000;
    let n_examples = n_rows.saturating_mul(EXAMPLES_PER_ROW).min(Effort::Normal.max_examples());
    n_rows.saturating_mul(BYTES_PER_ROW).saturating_add(n_examples * BYTES_PER_EXAMPLE)
}
