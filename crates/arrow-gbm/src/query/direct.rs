//! Scores rows with a model that is at hand: no engine, no stored form, and for a few rows no thread.
//!
//! What is public here serves the adapters of this workspace, and any release may change it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, new_empty_array};
use gbm_base::data::{Rows, row_count};
use gbm_base::monitor::MIN_ROWS_TO_WARN;
use gbm_base::numeric::{crowd, tasks};
use gbm_base::threads::{contained, guarded};
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::Options;
use gbm_model::model::LabelType;
use gbm_model::predict::Frame;
pub use gbm_model::predict::{Records, Slot};

use super::scalar::{Batch, Given};
use super::{Body, Function};
use crate::Model;

/// Fewer rows than this are scored on the caller's thread, and start no other.
const MIN_FOR_THREADS: usize = 512;

/// Returns an empty set of rows, to be filled with values for the model's features.
pub fn records(model: &Model, capacity: usize) -> Records<'_> {
    Records::new(&model.inner, capacity)
}

/// The names of a model's features, in its own order.
pub fn features(model: &Model) -> impl Iterator<Item = &str> {
    model.inner.data.features.iter().map(|feature| feature.name.as_str())
}

/// The feature in each column of an array, where that is certain.
///
/// The estimators name an array's columns `x0`, `x1` and so on. An imported model takes the arrays that its source
/// does, unless those hold codes in place of its categories.
pub fn array_columns(model: &Model) -> Option<Vec<String>> {
    let data = &model.inner.data;
    if data.summary.is_imported() {
        let has_codes = data.features.iter().any(|feature| feature.lists_all_seen);
        return (!has_codes).then(|| features(model).map(String::from).collect());
    }
    let places = data.feature_places();
    let numbered = (0..places.len()).map(|column| format!("x{column}"));
    numbered.map(|name| places.contains_key(name.as_str()).then_some(name)).collect()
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

/// Runs a function that scores rows. Its options are constant, but for those that are per row.
pub fn of_columns(
    function: &Function,
    model: &Model,
    features: &[Column],
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let rows = row_count(features.iter().chain(options.columns().map(|(_, column)| column)))?;
    score(function, model, Given::Columns(&Frame::new(features)?), rows, options, monitor)
}

/// The same, for rows that were gathered for `model`.
pub fn of_records(
    function: &Function,
    model: &Model,
    records: &Records,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let rows = records.rows();
    for (name, column) in options.columns() {
        let count = column.len();
        ensure!(count == 1 || count == rows, Data, "option '{name}' has {count} values, but there are {rows} rows");
    }
    score(function, model, Given::Records(records), rows, options, monitor)
}

fn score(
    function: &Function,
    model: &Model,
    given: Given,
    rows: usize,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let Body::Scalar(run) = function.body else { return Err(error!(Internal, "{} scores no rows", function.name)) };
    let settings = &options.settings(function.options)?;
    let batch = Batch {
        model: &model.inner,
        settings,
        rows: Rows::Range(0..rows),
        values: &[],
        monitor,
        given,
        checks_inputs: rows >= MIN_ROWS_TO_WARN,
    };
    match (rows, given) {
        (0, Given::Records(_)) => Ok(new_empty_array(&function.result_type())),
        (..MIN_FOR_THREADS, _) => contained(|| tasks::alone(|| run(&batch))),
        _ => guarded(|| {
            let _running = crowd::Call::begin();
            run(&batch)
        }),
    }
}
