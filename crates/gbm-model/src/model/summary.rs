//! The record of a model's training. Nothing in it affects a prediction.

use serde::{Deserialize, Serialize};

use super::Distribution;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrainingSummary {
    /// The number of usable rows, in the training and validation sets together. An imported model has `None`.
    pub rows: Option<u64>,
    pub skipped_rows: Option<u64>,
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
    /// The name of the target's column, where the engine gave one.
    pub target: Option<String>,
    /// What `validation_loss` was measured on.
    pub holdout: Option<HoldoutSummary>,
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

/// Describes the validation rows. It is stored as it is, so the order of its fields must never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldoutSummary {
    /// A phrase that names the rows, such as `the latest 20% of the rows by 'month'`.
    pub rows: String,
    /// A sentence that says which rows were held out, and why.
    pub explanation: String,
    /// The validation loss of the best constant.
    pub baseline_loss: Option<f64>,
    /// The validation loss on random rows, if training measured one. It may be far below the reported loss.
    pub loss_on_random_rows: Option<f64>,
}

/// The losses after one round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoundLosses {
    pub train_loss: Option<f64>,
    pub validation_loss: Option<f64>,
}
