//! The decoded model behind `Model.predict` and its siblings, which run no query.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array};
use arrow_gbm::query::Function;
use arrow_gbm::query::direct::{self, Records};
use arrow_gbm::{Column, Messages, Model, Options};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString};
use pyo3_polars::PySeries;

use crate::bridge::{self, Chunk};
use crate::call::{Types, find_function};
use crate::fit::read_stream;
use crate::module::refusal;
use crate::objects::{Reader, to_object};
use crate::threads;

/// With a stored model of up to this size, one prediction is over sooner than another thread could take the GIL.
const LARGEST_QUICK_MODEL: usize = 1 << 20;

#[pyclass(frozen)]
pub struct Scorer {
    model: Model,
    size: usize,
    /// `polars_gbm._values.plain`.
    plain: Py<PyAny>,
}

#[pymethods]
impl Scorer {
    /// Validates a stored model.
    #[new]
    fn new(py: Python<'_>, stored: &[u8], plain: Py<PyAny>) -> PyResult<Self> {
        Ok(Self { model: py.detach(|| Model::from_bytes(stored)).map_err(refusal)?, size: stored.len(), plain })
    }

    /// The model in one line, and its notes.
    fn describe(&self) -> (String, Vec<&str>) {
        (self.model.to_string(), self.model.notes().collect())
    }

    fn features(&self) -> Vec<&str> {
        direct::features(&self.model).collect()
    }

    /// The feature in each column of an array, if the model was trained on one.
    fn array_columns(&self) -> Option<Vec<String>> {
        direct::array_columns(&self.model)
    }

    /// The result for one mapping, as a Python object.
    fn of_mapping<'py>(
        &self,
        function: &str,
        row: &Bound<'py, PyAny>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut records) = (row.py(), direct::records(&self.model, 1));
        Reader::new(self.plain.bind(py)).read_row(row, &mut records)?;
        let (core, options) = prepare(function, options)?;
        let score = || direct::of_records(core, &self.model, &records, &options, &());
        let is_quick = function != "reasons" && self.size <= LARGEST_QUICK_MODEL;
        let result = if is_quick { score() } else { py.detach(score) }.map_err(refusal)?;
        to_object(py, &self.typed(function, result), 0)
    }

    fn of_mappings(&self, function: &str, rows: &Bound<'_, PyList>, options: &Bound<'_, PyDict>) -> PyResult<PySeries> {
        let (py, count) = (rows.py(), rows.len());
        let (mut records, reader) = (direct::records(&self.model, count), Reader::new(self.plain.bind(py)));
        for (index, row) in rows.iter().take(count).enumerate() {
            reader.read_row(&row, &mut records).map_err(|error| {
                let is_ours =
                    error.is_instance_of::<PyTypeError>(py) || error.get_type(py).is(refusal("").get_type(py));
                let placed = || PyErr::from_type(error.get_type(py), format!("row {index}: {}", error.value(py)));
                if is_ours { placed() } else { error }
            })?;
        }
        let (core, options) = prepare(function, options)?;
        self.series(py, function, |monitor| {
            direct::of_records(core, &self.model, &records, &options, monitor).map_err(|error| error.to_string())
        })
    }

    /// Each column is a Series with its name.
    fn of_columns(
        &self,
        function: &str,
        columns: Vec<(String, Bound<'_, PyAny>)>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<PySeries> {
        let (py, (core, options), mut types) = (options.py(), prepare(function, options)?, Types::default());
        let read = |(name, series): &(String, _)| types.column(name, read_stream(series)?).map_err(refusal);
        let columns: Vec<Column> = columns.iter().map(read).collect::<PyResult<_>>()?;
        self.series(py, function, |monitor| {
            direct::of_columns(core, &self.model, &columns, &options, monitor)
                .map_err(|error| types.reword(error.to_string()))
        })
    }

    /// The numbers are floats of `width` bytes: all those of the column with the first of the `names`, then the next's.
    fn of_matrix(
        &self,
        function: &str,
        names: Vec<String>,
        numbers: &[u8],
        width: usize,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<PySeries> {
        let (py, (core, options)) = (options.py(), prepare(function, options)?);
        self.series(py, function, |monitor| {
            let all: ArrayRef = match width {
                4 => Arc::new(Float32Array::from_iter_values(
                    numbers.as_chunks().0.iter().map(|b| f32::from_ne_bytes(*b)),
                )),
                _ => Arc::new(Float64Array::from_iter_values(
                    numbers.as_chunks().0.iter().map(|b| f64::from_ne_bytes(*b)),
                )),
            };
            let rows = all.len() / names.len().max(1);
            let columns = names.iter().zip(0..).map(|(name, at)| Column::new(name, all.slice(at * rows, rows)));
            direct::of_columns(core, &self.model, &columns.collect::<Vec<_>>(), &options, monitor)
                .map_err(|e| e.to_string())
        })
    }
}

impl Scorer {
    /// Runs `score` without the GIL, and then gives its warnings.
    fn series(
        &self,
        py: Python<'_>,
        function: &str,
        score: impl FnOnce(&Messages) -> Result<ArrayRef, String> + Send,
    ) -> PyResult<PySeries> {
        threads::follow_polars();
        let messages = Messages::default();
        let results = py.detach(|| score(&messages).map(|results| self.typed(function, results))).map_err(refusal)?;
        gbm_python_warnings::warn_of(py, &messages)?;
        Ok(PySeries(bridge::to_series(&results).map_err(refusal)?.with_name(function.into())))
    }

    /// In a query the type of a result cannot depend on the model, so labels are text. Here they get the target's type.
    fn typed(&self, function: &str, results: ArrayRef) -> ArrayRef {
        if function == "classify" { direct::typed_labels(&self.model, results) } else { results }
    }
}

/// An option is None, a boolean, a finite number, text or a Series.
fn prepare(function: &str, given: &Bound<'_, PyDict>) -> PyResult<(&'static Function, Options)> {
    let mut options = Options::new();
    for (name, value) in given {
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
            let column = Types::default().column(&value.getattr("name")?.extract::<String>()?, chunks);
            options.with_column(name, column.map_err(refusal)?)
        };
    }
    Ok((find_function(function).map_err(refusal)?, options))
}
