//! The errors for values that do not match what a feature held in training.

use gbm_base::data::FeatureType;
use gbm_base::{Error, error};

use crate::model::{Feature, ModelData};

const IMPORT_ADVICE: &str =
    " If the import gave some categories to the wrong feature, place them with its option 'categories'.";

#[cold]
pub(super) fn wrong_type(data: &ModelData, feature: &Feature, actual: FeatureType) -> Error {
    error!(
        Data,
        "feature '{}' held {} in training, but now it holds {}. Cast it to the type it had.{}",
        feature.name,
        feature.feature_type.plural(),
        actual.plural(),
        if data.summary.is_imported() { IMPORT_ADVICE } else { "" }
    )
}

pub(super) fn wrong_embedding_width(name: &str, trained: usize, actual: usize) -> Error {
    error!(Data, "feature '{name}' had {trained} positions in training, but now it has {actual}.")
}
