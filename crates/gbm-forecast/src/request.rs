//! The options of one call, and the memory that it needs.

use gbm_base::Monitor;

use crate::times::holidays::Holidays;

/// Roughly the memory of one entry of one series, with the copies that a forecast makes of it.
pub(crate) const BYTES_PER_ENTRY: usize = 96;

/// The options of one call.
pub struct Request<'a> {
    /// The number of steps to forecast.
    pub horizon: usize,
    /// The time step, as the user wrote it.
    pub every: Option<&'a str>,
    /// The last time that is complete, as the user wrote it.
    pub until: Option<&'a str>,
    pub missing: Option<Missing>,
    pub holidays: Holidays,
    /// For each series and each subtotal, the subtotal that it is part of, which has a higher number. It is empty
    /// without the option `totals`.
    pub parents: Vec<Option<u32>>,
    /// The season lengths in steps, in ascending order. With `None`, they follow from the time step or, if the times
    /// are integers, from the autocorrelation of the values.
    pub season_lengths: Option<Vec<usize>>,
    /// The fraction of the true values that the prediction intervals should contain.
    pub coverage: f64,
    pub effort: Effort,
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

/// What an absent row means.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Zero,
    Gap,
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
    const EXAMPLES_PER_ROW: usize = 8;
    const BYTES_PER_EXAMPLE: usize = 1_000;
    let n_examples = n_rows.saturating_mul(EXAMPLES_PER_ROW).min(Effort::Normal.max_examples());
    n_rows.saturating_mul(BYTES_PER_ENTRY).saturating_add(n_examples * BYTES_PER_EXAMPLE)
}
