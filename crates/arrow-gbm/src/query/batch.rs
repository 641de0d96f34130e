//! The input of a function that takes a model: rows that share one model and one set of options.

use gbm_base::data::Rows;
use gbm_base::{Column, Monitor, Result};
use gbm_model::Model;
use gbm_model::options::CheckedOptions;
use gbm_model::predict::{FeatureColumns, Records, ScoringInputs, raw_scores, scores_to_predictions};

/// Rows that have the same model, and the same value of each parameter and of each option that is not per-row.
pub(crate) struct Batch<'a> {
    pub model: &'a Model,
    pub options: &'a CheckedOptions,
    pub rows: Rows<'a>,
    /// The call's parameters other than its features.
    pub values: &'a [Column],
    pub monitor: &'a dyn Monitor,
    pub features: FeatureValues<'a>,
    /// Whether to compare the rows with the training data, and tell the monitor of unusual values.
    pub checks_inputs: bool,
}

/// The features of a call, stored by column or by row.
#[derive(Clone, Copy)]
pub(crate) enum FeatureValues<'a> {
    Columns(&'a FeatureColumns<'a>),
    Records(&'a Records<'a>),
}

impl<'a> Batch<'a> {
    /// Finds the model's features among those of the call, and checks their values.
    pub fn inputs(&self) -> Result<ScoringInputs<'a>> {
        let inputs = match self.features {
            FeatureValues::Columns(feature_columns) => feature_columns.inputs(self.model)?,
            FeatureValues::Records(records) => records.inputs(),
        };
        inputs.check_unseen(self.options, &self.rows)?;
        if self.checks_inputs {
            inputs.report_unusual(&self.rows, self.monitor);
        }
        Ok(inputs)
    }

    /// Returns all the predictions of each row, such as the probability of every label, in row-major order.
    pub fn predictions(&self) -> Result<Vec<f64>> {
        Ok(scores_to_predictions(&self.model.data, &raw_scores(&self.inputs()?, self.options, &self.rows)?))
    }
}
