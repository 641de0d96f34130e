//! The rows that a boosting run fits, validates on and predicts.

use gbm_model::model::Encoding;
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::{Selection, TextColumns};
use gbm_tree::binning::FeatureBins;

#[derive(Clone, Copy)]
pub(crate) struct RunRows<'a> {
    pub train: &'a Selection,
    pub train_counts: &'a RowCounts,
    pub validation: Option<&'a Selection>,
    pub test: Option<&'a Selection>,
    /// The encodings of the text and tags features, which must have been fitted to `train`.
    pub text_encodings: &'a [TextEncodings],
}

impl<'a> RunRows<'a> {
    /// Returns training rows with no validation or test rows, and without their text and tags features.
    pub fn train_only(train: &'a Selection, train_counts: &'a RowCounts) -> Self {
        Self { train, train_counts, validation: None, test: None, text_encodings: &[] }
    }
}

/// The numeric columns that are derived from one feature of free text or tags.
pub(crate) struct TextEncodings {
    /// What a shard needs to compute the columns.
    pub columns: TextColumns,
    /// For each of those columns, its bins and the encoding that the model stores.
    pub bins_and_encodings: Vec<(FeatureBins, Encoding)>,
}
