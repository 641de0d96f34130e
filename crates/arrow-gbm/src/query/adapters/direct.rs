//! Scores rows with a [`Model`] in memory, without a query engine or a stored model.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array};
use gbm_base::{Column, Monitor, Result};
use gbm_model::Options;
use gbm_model::model::LabelType;
pub use gbm_model::predict::{Records, Slot};

use crate::api::Model;
use crate::query::function::Function;
use crate::query::single_model;

/// Returns an empty set of rows, to be filled with values for the model's features.
pub fn records(model: &Model, capacity: usize) -> Records<'_> {
    Records::new(&model.inner, capacity)
}

/// Returns the names of a model's features, in the model's order.
pub fn feature_names(model: &Model) -> impl Iterator<Item = &str> {
    model.inner.data.features.iter().map(|feature| feature.name.as_str())
}

/// Returns the feature in each column of an array without names, or `None` if that is not certain.
///
/// The estimators name an array's columns `x0`, `x1` and so on. An imported model takes the same arrays as the library
/// that trained it, unless those arrays hold codes in place of categories.
pub fn array_columns(model: &Model) -> Option<Vec<String>> {
    let data = &model.inner.data;
    if data.summary.is_imported() {
        let has_codes = data.features.iter().any(|feature| feature.lists_all_seen);
        return (!has_codes).then(|| feature_names(model).map(String::from).collect());
    }
    let feature_indices = data.feature_indices();
    let numbered_names = (0..feature_indices.len()).map(|column| format!("x{column}"));
    numbered_names.map(|name| feature_indices.contains_key(name.as_str()).then_some(name)).collect()
}

/// Converts the text that `classify` gives to the type of the model's target.
pub fn typed_labels(model: &Model, labels: ArrayRef) -> ArrayRef {
    let texts = labels.as_string_view().iter();
    match model.inner.data.label_type {
        LabelType::Boolean => Arc::new(texts.map(|text| text?.parse::<bool>().ok()).collect::<BooleanArray>()),
        LabelType::Integer => Arc::new(texts.map(|text| text?.parse::<i64>().ok()).collect::<Int64Array>()),
        LabelType::Float => Arc::new(texts.map(|text| text?.parse::<f64>().ok()).collect::<Float64Array>()),
        LabelType::Text => labels,
    }
}

/// Marks an imported classifier's labels as text, even if they spell numbers or booleans.
pub fn with_text_labels(mut model: Model) -> Model {
    model.inner.data.label_type = LabelType::Text;
    model
}

/// Runs a scalar function on columns. The options must be constant, apart from the per-row ones.
pub fn score_columns(
    function: &Function,
    model: &Model,
    features: &[Column],
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    single_model::score_columns(function, &model.inner, features, options, monitor)
}

/// Runs a scalar function on the [`records`] of `model`. The options must be constant, apart from the per-row ones.
pub fn score_records(
    function: &Function,
    model: &Model,
    records: &Records,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    single_model::score_records(function, &model.inner, records, options, monitor)
}
