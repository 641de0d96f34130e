//! Holds the decoded model behind `Model.predict` and the other scoring methods, which run no query.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array};
use arrow_gbm::query::Function;
use arrow_gbm::query::direct;
use arrow_gbm::{Column, Messages, Model, Options};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString};
use pyo3_polars::PySeries;

use crate::bridge::{self, Chunk, read_stream};
use crate::call::find_function;
use crate::columns::ColumnConverter;
use crate::errors::value_error;
use crate::objects::{Reader, to_object};
use crate::threads;

/// Up to this size of stored model, predicting one row is quicker than releasing the GIL would be.
const MAX_QUICK_MODEL_BYTES: usize = 1 << 20;

#[pyclass(frozen)]
pub struct Scorer {
    model: Model,
    /// The length of the stored model.
    stored_bytes: usize,
    /// `polars_gbm._row_values.simplify_value`.
    simplify: Py<PyAny>,
}

#[pymethods]
impl Scorer {
    /// Decodes and validates a stored model.
    #[new]
    fn new(py: Python<'_>, stored: &[u8], simplify: Py<PyAny>) -> PyResult<Self> {
        let model = py.detach(|| Model::from_bytes(stored)).map_err(value_error)?;
        Ok(Self { model, stored_bytes: stored.len(), simplify })
    }

    /// Returns a one-line description of the model, and the model's notes.
    fn describe(&self) -> (String, Vec<&str>) {
        (self.model.to_string(), self.model.notes().collect())
    }

    fn features(&self) -> Vec<&str> {
        direct::feature_names(&self.model).collect()
    }

    /// Returns the feature in each column of an array, if the model was trained on an array.
    fn array_columns(&self) -> Option<Vec<String>> {
        direct::array_columns(&self.model)
    }

    /// Scores one mapping, and returns the result as a Python object.
    fn of_mapping<'py>(
        &self,
        function: &str,
        row: &Bound<'py, PyAny>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut records) = (row.py(), direct::records(&self.model, 1));
        Reader::new(self.simplify.bind(py)).read_row(row, &mut records)?;
        let (core_function, options) = prepare(function, options)?;
        let score = || direct::score_records(core_function, &self.model, &records, &options, &());
        let is_quick = function != "reasons" && self.stored_bytes <= MAX_QUICK_MODEL_BYTES;
        let result = if is_quick { score() } else { py.detach(score) }.map_err(value_error)?;
        to_object(py, &self.with_typed_labels(function, result), 0)
    }

    /// Scores a list of mappings.
    fn of_mappings(&self, function: &str, rows: &Bound<'_, PyList>, options: &Bound<'_, PyDict>) -> PyResult<PySeries> {
        let (py, count) = (rows.py(), rows.len());
        let (mut records, reader) = (direct::records(&self.model, count), Reader::new(self.simplify.bind(py)));
        for (index, row) in rows.iter().take(count).enumerate() {
            reader.read_row(&row, &mut records).map_err(|error| {
                // Add the row's index to the errors that reading raises. Other exceptions pass through unchanged.
                let is_read_error =
                    error.is_instance_of::<PyTypeError>(py) || error.get_type(py).is(py.get_type::<PyValueError>());
                let with_index = || PyErr::from_type(error.get_type(py), format!("row {index}: {}", error.value(py)));
                if is_read_error { with_index() } else { error }
            })?;
        }
        let (core_function, options) = prepare(function, options)?;
        self.score_to_series(py, function, |monitor| {
            direct::score_records(core_function, &self.model, &records, &options, monitor)
                .map_err(|error| error.to_string())
        })
    }

    /// Scores columns, each of which is a name and a Series.
    fn of_columns(
        &self,
        function: &str,
        columns: Vec<(String, Bound<'_, PyAny>)>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<PySeries> {
        let py = options.py();
        let (core_function, options) = prepare(function, options)?;
        let mut converter = ColumnConverter::default();
        let read = |(name, series): &(String, _)| converter.convert(name, read_stream(series)?).map_err(value_error);
        let columns: Vec<Column> = columns.iter().map(read).collect::<PyResult<_>>()?;
        self.score_to_series(py, function, |monitor| {
            direct::score_columns(core_function, &self.model, &columns, &options, monitor)
                .map_err(|error| converter.reword(error.to_string()))
        })
    }

    /// Scores a matrix. `numbers` holds floats of `width` bytes in column-major order, with a column for each name.
    fn of_matrix(
        &self,
        function: &str,
        names: Vec<String>,
        numbers: &[u8],
        width: usize,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<PySeries> {
        let py = options.py();
        let (core_function, options) = prepare(function, options)?;
        self.score_to_series(py, function, |monitor| {
            let values: ArrayRef = match width {
                4 => Arc::new(Float32Array::from_iter_values(
                    numbers.as_chunks().0.iter().map(|b| f32::from_ne_bytes(*b)),
                )),
                _ => Arc::new(Float64Array::from_iter_values(
                    numbers.as_chunks().0.iter().map(|b| f64::from_ne_bytes(*b)),
                )),
            };
            let rows = values.len() / names.len().max(1);
            let columns =
                names.iter().zip(0..).map(|(name, index)| Column::new(name, values.slice(index * rows, rows)));
            direct::score_columns(core_function, &self.model, &columns.collect::<Vec<_>>(), &options, monitor)
                .map_err(|e| e.to_string())
        })
    }
}

impl Scorer {
    /// Runs `score` without the GIL, issues its warnings, and returns its result as a Series.
    fn score_to_series(
        &self,
        py: Python<'_>,
        function: &str,
        score: impl FnOnce(&Messages) -> Result<ArrayRef, String> + Send,
    ) -> PyResult<PySeries> {
        threads::follow_polars();
        let messages = Messages::default();
        let results = py
            .detach(|| score(&messages).map(|results| self.with_typed_labels(function, results)))
            .map_err(value_error)?;
        gbm_python_warnings::flush_warnings(py, &messages)?;
        Ok(PySeries(bridge::to_series(&results).map_err(value_error)?.with_name(function.into())))
    }

    /// Converts the labels from `classify` to the target's type. A query returns them as text, because the type of a
    /// query's result cannot depend on the model.
    fn with_typed_labels(&self, function: &str, results: ArrayRef) -> ArrayRef {
        if function == "classify" { direct::typed_labels(&self.model, results) } else { results }
    }
}

/// Looks up the core's function, and converts its options. Each option is None, a boolean, a finite number, text or a
/// Series.
fn prepare(function: &str, python_options: &Bound<'_, PyDict>) -> PyResult<(&'static Function, Options)> {
    let mut options = Options::new();
    for (name, value) in python_options {
        let name: String = name.extract()?;
        options = if value.is_none() {
            options.with(name, ())
        } else if let Ok(flag) = value.cast::<PyBool>() {
            options.with(name, flag.is_true())
        } else if let Ok(text) = value.cast::<PyString>() {
            options.with(name, text.to_str()?)
        } else if !value.hasattr(pyo3::intern!(value.py(), "__arrow_c_stream__"))? {
            match value.extract::<f64>()? {
                whole if whole.fract() == 0.0 && whole.abs() < 1e18 => options.with(name, whole as i64),
                number => options.with(name, number),
            }
        } else {
            let chunks: Vec<Chunk> = read_stream(&value)?;
            let column = ColumnConverter::default().convert(&value.getattr("name")?.extract::<String>()?, chunks);
            options.with_column(name, column.map_err(value_error)?)
        };
    }
    Ok((find_function(function).map_err(value_error)?, options))
}
