//! Small tables and models for tests.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringArray};
use gbm_base::Column;
use gbm_model::Options;
use serde_json::Value;

use crate::Model;

pub(crate) fn numbers(name: &str, values: impl IntoIterator<Item = f64>) -> Column {
    Column::new(name, Arc::new(Float64Array::from_iter_values(values)) as ArrayRef)
}

pub(crate) fn texts<S: AsRef<str>>(name: &str, values: impl IntoIterator<Item = Option<S>>) -> Column {
    Column::new(name, Arc::new(values.into_iter().collect::<StringArray>()) as ArrayRef)
}

pub(crate) fn options(constants: Value) -> Options {
    Options::from_json(&constants.to_string()).unwrap()
}

/// Parses options, and turns off sampling and regularisation.
pub(crate) fn unregularised(constants: Value) -> Options {
    options(constants).with("row_sample", 1).with("feature_sample", 1).with("l2", 0).with("min_leaf_rows", 1)
}

pub(crate) fn fit(target: &Column, features: &[Column], options: &Options) -> Model {
    crate::train(target, features, options, &()).unwrap().unwrap()
}

pub(crate) fn predict(model: &Model, features: &[Column], options: &Options) -> Vec<f64> {
    model.predict(features, options).unwrap().values().to_vec()
}

pub(crate) fn small_model() -> Model {
    fit(&numbers("y", [1.0, 2.0]), &[numbers("x", [1.0, 2.0])], &Options::new())
}
