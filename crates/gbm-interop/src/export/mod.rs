//! Writes a model as text for other tools. What a format cannot express is refused by name.

mod lightgbm;
mod sql;

use gbm_base::{Result, ensure, error};
use gbm_model::model::{ModelData, ObjectiveKind};
pub use lightgbm::lightgbm;
pub use sql::sql;

/// The longest text. A split on a large feature stores one number, and is written as thousands of categories.
const MAX_BYTES: usize = 1 << 28;

fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, Limit, "the exported text is past the limit of {MAX_BYTES} bytes. Use fewer trees.");
    Ok(())
}

/// Refuses what neither format can do: sort a row's scores, as several quantiles need, or read words and tags.
pub fn check(data: &ModelData, format: &str) -> Result<()> {
    ensure!(
        data.outputs() == 1 || !matches!(data.objective, ObjectiveKind::Quantile { .. }),
        Model,
        "the format '{format}' cannot express a model of several quantiles. Train a model for each."
    );
    let mut used = data.trees.iter().flat_map(|tree| &tree.splits).map(|split| &data.features[split.feature as usize]);
    used.find(|feature| feature.is_bag()).map_or(Ok(()), |feature| {
let (name, what) = (&feature.name, if feature.is_free_text { "words of the text" } else { "tags" });
Err(error!(Model, "the format '{format}' cannot express the {what} in '{name}'. To export, train with it in the option 'exclude'."))
})
}
