//! Scores rows with a model that is at hand: no engine, no stored form, and for a few rows no thread.
//!
//! What is public here serves the adapters of this workspace, and any release may change it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, new_empty_array};

use super::predict::PREDICT;
use super::scalar::{Batch, Given};
use super::{Body, Function};
use crate::data::{Rows, row_count};
use crate::error::{ensure, error};
use crate::model::LabelType;
use crate::monitor::MIN_ROWS_TO_WARN;
use crate::numeric::{crowd, tasks};
use crate::predict::Frame;
pub use crate::predict::{Records, Slot};
use crate::threads::{contained, guarded};
use crate::{Column, Model, Monitor, Options, Result, Value};

/// Fewer rows than this are scored on the caller's thread, and start no other.
const FEWEST_FOR_THREADS: usize = 512;

impl Model {
    /// The prediction for each row, as the query function `predict` gives it.
    pub fn predict(&self, features: &[Column], options: &Options) -> Result<Float64Array> {
        Ok(of_columns(&PREDICT, self, features, options, &())?.as_primitive().clone())
    }

    /// The prediction for one row, bit for bit as [`Self::predict`] gives it. It starts no thread.
    ///
    /// The row must name each of the model's features, and other names are ignored. If no name is a feature's exactly,
    /// the one that differs only in case or outer spaces stands for it. A field of a struct is named `address.city`.
    pub fn predict_row<Name: AsRef<str>>(
        &self,
        row: impl IntoIterator<Item = (Name, Value)>,
        options: &Options,
    ) -> Result<f64> {
        let (mut records, mut unknown) = (Records::new(self, 1), Vec::new());
        for (name, value) in row {
            match records.slot(name.as_ref()) {
                Some(slot) => records.put(name.as_ref(), slot, value, false)?,
                None if value == Value::NULL && records.has_fields(name.as_ref()) => {
                    records.put_null_struct(name.as_ref())
                }
                None => unknown.push((name, value)),
            }
        }
        if records.begin_respelling() {
            for (name, value) in unknown {
                let name = records.model_spelling(name.as_ref());
                match records.slot(name) {
                    Some(slot) => records.put(name, slot, value, false)?,
                    None if value == Value::NULL => records.put_null_struct(name),
                    None => {}
                }
            }
        }
        records.end_row()?;
        let predictions = of_records(&PREDICT, self, &records, options, &())?;
        ensure!(predictions.is_valid(0), Option, "the row has no prediction, since its offset or exposure is null.");
        Ok(predictions.as_primitive::<Float64Type>().value(0))
    }
}

/// The names of a model's features, in its own order.
pub fn features(model: &Model) -> impl Iterator<Item = &str> {
    model.data.features.iter().map(|feature| feature.name.as_str())
}

/// The feature in each column of an array, where that is certain.
///
/// The estimators name an array's columns `x0`, `x1` and so on. An imported model takes the arrays that its source
/// does, unless those hold codes in place of its categories.
pub fn array_columns(model: &Model) -> Option<Vec<String>> {
    let data = &model.data;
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
    match model.data.label_type {
        LabelType::Boolean => Arc::new(texts.map(|text| text?.parse::<bool>().ok()).collect::<BooleanArray>()),
        LabelType::Integer => Arc::new(texts.map(|text| text?.parse::<i64>().ok()).collect::<Int64Array>()),
        LabelType::Float => Arc::new(texts.map(|text| text?.parse::<f64>().ok()).collect::<Float64Array>()),
        LabelType::Text => labels,
    }
}

/// Marks an imported classifier's labels as text, even if they spell numbers or booleans.
pub fn with_text_labels(mut model: Model) -> Model {
    model.data.label_type = LabelType::Text;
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
        model,
        settings,
        rows: Rows::Range(0..rows),
        values: &[],
        monitor,
        given,
        checks_inputs: rows >= MIN_ROWS_TO_WARN,
    };
    match (rows, given) {
        (0, Given::Records(_)) => Ok(new_empty_array(&function.result_type())),
        (..FEWEST_FOR_THREADS, _) => contained(|| tasks::alone(|| run(&batch))),
        _ => guarded(|| {
            let _running = crowd::Call::begin();
            run(&batch)
        }),
    }
}
