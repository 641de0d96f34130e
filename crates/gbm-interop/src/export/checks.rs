//! The checks that both export formats apply.

use gbm_base::{Result, ensure, error};
use gbm_model::model::{ModelData, ObjectiveKind};

/// The maximum length of the exported text. Even a small model can exceed it: a split on a target-encoded feature
/// stores one number, but is exported as a list of thousands of categories.
const MAX_BYTES: usize = 1 << 28;

pub(super) fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, Limit, "the exported text is past the limit of {MAX_BYTES} bytes. Use fewer trees.");
    Ok(())
}

/// Fails for a model that neither format can express. A model of several quantiles needs each row's scores sorted,
/// and a split on free text or tags needs the row tokenized. `format` names the format in the error.
pub fn check_exportable(data: &ModelData, format: &str) -> Result<()> {
    ensure!(
        data.n_outputs() == 1 || !matches!(data.objective, ObjectiveKind::Quantile { .. }),
        Model,
        "the format '{format}' cannot express a model of several quantiles. Train a model for each."
    );
    ensure!(
        data.blends.is_empty() && data.encodings.iter().all(|encoding| encoding.second_feature().is_none()),
        Model,
        "the format '{format}' can express only trees on plain features, and this hybrid model has more. \
         To export, train without the option 'hybrid'."
    );
    let splits = data.trees.iter().flat_map(|tree| &tree.splits);
    let mut used_features = splits.map(|split| &data.features[split.feature as usize]);
    let Some(feature) = used_features.find(|feature| feature.has_tokens()) else { return Ok(()) };
    let (name, tokens) = (&feature.name, if feature.is_free_text { "words of the text" } else { "tags" });
    Err(error!(
        Model,
        "the format '{format}' cannot express the {tokens} in '{name}'. \
         To export, train with it in the option 'exclude'."
    ))
}
