//! Training for `fit`, on rows that Python has collected or can scan.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use polars_arrow::ffi::{ArrowArrayStream, ArrowArrayStreamReader};
use polars_core::prelude::PolarsResult;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyIterator};

use crate::bridge::Chunk;
use crate::call::Call;
use crate::interruptible;
use crate::module::refusal;

/// Runs a call of `train` on its one input, with progress and Ctrl-C. Gives `None` when no row was usable.
#[pyfunction]
pub fn train<'py>(
    call: &str,
    rows: &Bound<'py, PyAny>,
    on_progress: Py<PyAny>,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let call = Call::parse(call).map_err(refusal)?;
    let inputs = vec![read_stream(rows)?];
    let result = interruptible::run(rows.py(), &on_progress, move |monitor| call.run(inputs, monitor))?;
    Ok(model(rows.py(), &result.map_err(refusal)?))
}

/// As [`train`]. Each call of `scan` gives an iterator over the same rows, as Series that are not empty.
#[pyfunction]
pub fn train_in_scans<'py>(
    py: Python<'py>,
    call: &str,
    scan: Py<PyAny>,
    on_progress: Py<PyAny>,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let (call, first_failure) = (Call::parse(call).map_err(refusal)?, Arc::new(OnceLock::<PyErr>::new()));
    let (begun, kept) = (OnceLock::new(), first_failure.clone());
    let result = interruptible::run(py, &on_progress, move |monitor| {
        let blocks = || {
            // A later scan's failure suggests that the input has changed, which the core will say.
            let (mut blocks, kept, scan) = (None, begun.set(()).is_ok().then_some(&kept), &scan);
            std::iter::from_fn(move || {
                let next = Python::attach(|py| next_block(py, scan, &mut blocks)).transpose()?;
                Some(next.map_err(|error| match kept {
                    Some(kept) => kept.get_or_init(|| error).to_string(),
                    None => error.to_string(),
                }))
            })
        };
        call.train_in_scans(blocks, monitor)
    })?;
    match first_failure.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(result.map_err(refusal)?.and_then(|models| model(py, &models))),
    }
}

fn next_block(py: Python<'_>, scan: &Py<PyAny>, blocks: &mut Option<Py<PyIterator>>) -> PyResult<Option<Vec<Chunk>>> {
    let blocks = match blocks {
        Some(blocks) => blocks,
        None => blocks.insert(scan.bind(py).call0()?.try_iter()?.unbind()),
    };
    blocks.bind(py).clone().next().map(|series| read_stream(&series?)).transpose()
}

fn model<'py>(py: Python<'py>, models: &ArrayRef) -> Option<Bound<'py, PyBytes>> {
    models.is_valid(0).then(|| PyBytes::new(py, models.as_binary_view().value(0)))
}

/// The chunks of a Polars Series, which are shared and not copied. As a `PySeries`, it would have
/// every row of a Categorical or Enum column hashed again.
pub fn read_stream(series: &Bound<'_, PyAny>) -> PyResult<Vec<Chunk>> {
    let capsule = series.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let mut stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<ArrowArrayStream>();
    // SAFETY: a capsule of this name holds a stream of the C interface. It is ours alone and outlives the reader.
    let chunks = unsafe {
        ArrowArrayStreamReader::try_new(stream.as_mut())
            .and_then(|mut reader| std::iter::from_fn(|| reader.next()).collect::<PolarsResult<_>>())
    };
    chunks.map_err(refusal)
}
