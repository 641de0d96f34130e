//! The checks that the export formats share.

use gbm_base::data::FeatureType;
use gbm_base::{Result, ensure, error};
use gbm_model::model::{ModelData, ObjectiveKind};

/// The maximum size of an export. Even a small model can exceed it: a split on a target-encoded feature
/// stores one number, but is exported as a list of thousands of categories.
const MAX_BYTES: usize = 1 << 28;

pub(super) fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, Limit, "the export is past the limit of {MAX_BYTES} bytes. Use fewer trees.");
    Ok(())
}

/// Fails for a model of several quantiles, which needs each row's scores sorted, or for one that no format can express.
pub fn check_exportable(data: &ModelData, format: &str) -> Result<()> {
    ensure!(
        data.n_outputs() == 1 || !matches!(data.objective, ObjectiveKind::Quantile { .. }),
        Model,
        "the format '{format}' cannot express a model of several quantiles. Train a model for each."
    );
    check_plain_features(data, format)
}

/// Fails unless the model is only trees that split on numbers and categories. `format` names the format in the error.
pub(super) fn check_plain_features(data: &ModelData, format: &str) -> Result<()> {
    ensure!(
        data.blends.is_empty() && data.encodings.iter().all(|encoding| encoding.second_feature().is_none()),
        Model,
        "the format '{format}' can express only trees on plain features, and this hybrid model has more. \
         To export, train without the option 'hybrid'."
    );
    let splits = data.trees.iter().flat_map(|tree| &tree.splits);
    let mut used_features = splits.map(|split| &data.features[split.feature as usize]);
    let Some(feature) = used_features.find(|feature| feature.has_tokens()) else { return Ok(()) };
    let tokens = match feature.feature_type {
        FeatureType::Text => "words of the text",
        FeatureType::Map => "maps or the sparse matrix",
        _ => "tags",
    };
    Err(error!(
        Model,
        "the format '{format}' cannot express the {tokens} in '{}'. \
         To export, train with it in the option 'exclude'.",
        feature.name
    ))
}
