//! The record of a model's training. Nothing in it affects a prediction.

use super::Distribution;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrainingSummary {
    /// The number of usable rows, in the training and validation sets together. An imported model has `None`.
    pub rows: Option<u64>,
    pub skipped_rows: Option<u64>,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    /// The resolved options, as a JSON object.
    pub options: String,
    pub notes: Vec<String>,
    /// The losses after each round.
    pub history: Vec<RoundLosses>,
    /// The distribution of each feature in training. The list is empty if the model stores no distributions.
    pub distributions: Vec<Distribution>,
}

impl TrainingSummary {
    pub fn is_imported(&self) -> bool {
        self.rows.is_none()
    }
}

/// The losses after one round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoundLosses {
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
}
