//! Holds the decoded model behind `Model.predict` and the other scoring methods, which run no query.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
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
    /// The feature in each column of an array, if the model was trained on an array.
    #[pyo3(get)]
    array_columns: Option<Vec<String>>,
    /// `polars_gbm._row_values.simplify_value`.
    simplify: Py<PyAny>,
}

#[pymethods]
impl Scorer {
    /// Decodes and validates a stored model.
    #[new]
    fn new(py: Python<'_>, stored: &[u8], simplify: Py<PyAny>) -> PyResult<Self> {
        let model = py.detach(|| Model::from_bytes(stored)).map_err(value_error)?;
        Ok(Self { array_columns: direct::array_columns(&model), model, stored_bytes: stored.len(), simplify })
    }

    /// Returns a one-line description of the model, and the model's notes.
    fn describe(&self) -> (String, Vec<&str>) {
        (self.model.to_string(), self.model.notes().collect())
    }

    fn features(&self) -> Vec<&str> {
        direct::feature_names(&self.model).collect()
    }

    /// Predicts one row of numbers, whose names are `columns` or else [`Self::array_columns`]. Returns `None` if the
    /// row does not plainly fit the model. [`Self::of_matrix`] then gives the result or the error.
    fn predict_numbers(&self, py: Python<'_>, numbers: Vec<f64>, columns: Option<&Bound<'_, PyList>>) -> Option<f64> {
        let mut records = direct::records(&self.model, 1);
        let mut put = |name: &str, number: f64| records.slot(name).is_some_and(|slot| records.put_number(slot, number));
        let fits = match (columns, &self.array_columns) {
            (Some(names), _) => {
                let put_named =
                    |(name, &number): (Bound<'_, PyAny>, _)| name.extract().is_ok_and(|name| put(name, number));
                names.len() == numbers.len() && names.iter().zip(&numbers).all(put_named)
            }
            (None, Some(names)) => {
                names.len() == numbers.len() && names.iter().zip(&numbers).all(|(name, &number)| put(name, number))
            }
            (None, None) => false,
        };
        if !fits || numbers.len() != direct::feature_names(&self.model).count() {
            return None;
        }
        records.end_row().ok()?;
        let score =
            || direct::score_records(find_function("predict").ok()?, &self.model, &records, &Options::new(), &()).ok();
        let result = if self.stored_bytes <= MAX_QUICK_MODEL_BYTES { score() } else { py.detach(score) }?;
        Some(result.as_primitive_opt::<Float64Type>()?.value(0))
    }

    fn to_onnx(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.model.to_onnx()).map_err(value_error)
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
