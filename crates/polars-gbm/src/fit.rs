//! Training for `fit`, on rows that Python has collected or can scan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};

use crate::bridge::{Chunk, read_stream};
use crate::call::Call;
use crate::errors::value_error;
use crate::interruptible;

/// Trains on a Series that holds the call's one input, reporting progress and stopping on Ctrl-C.
/// Returns the model's bytes, or `None` if no row was usable.
#[pyfunction]
pub fn train<'py>(
    call: &str,
    rows: &Bound<'py, PyAny>,
    on_progress: Py<PyAny>,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let call = Call::parse(call).map_err(value_error)?;
    let inputs = vec![read_stream(rows)?];
    let result = interruptible::run(rows.py(), &on_progress, move |monitor| call.run(inputs, monitor))?;
    Ok(model_bytes(rows.py(), &result.map_err(value_error)?))
}

/// Trains as [`train`] does, without holding the rows. Each call of `scan` must return an iterator over the same rows,
/// in Series that are not empty.
#[pyfunction]
pub fn train_in_scans<'py>(
    py: Python<'py>,
    call: &str,
    scan: Py<PyAny>,
    on_progress: Py<PyAny>,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let call = Call::parse(call).map_err(value_error)?;
    // An exception from the first scan is raised again unchanged. A failure in a later scan suggests that the input has
    // changed, so it goes to the core as text, and the core explains that.
    let first_scan_error = Arc::new(OnceLock::<PyErr>::new());
    let shared_error = Arc::clone(&first_scan_error);
    let has_scanned = AtomicBool::new(false);
    let result = interruptible::run(py, &on_progress, move |monitor| {
        let start_scan = || {
            let is_first_scan = !has_scanned.swap(true, Ordering::Relaxed);
            let (scan, shared_error) = (&scan, &shared_error);
            let mut blocks = None;
            std::iter::from_fn(move || {
                let block = Python::attach(|py| next_block(py, scan, &mut blocks)).transpose()?;
                Some(block.map_err(|error| {
                    if is_first_scan { shared_error.get_or_init(|| error).to_string() } else { error.to_string() }
                }))
            })
        };
        call.train_in_scans(start_scan, monitor)
    })?;
    match first_scan_error.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(result.map_err(value_error)?.and_then(|models| model_bytes(py, &models))),
    }
}

/// Returns the next block of a scan. The first call starts the scan, and stores its iterator in `blocks`.
fn next_block(py: Python<'_>, scan: &Py<PyAny>, blocks: &mut Option<Py<PyIterator>>) -> PyResult<Option<Vec<Chunk>>> {
    let blocks = match blocks {
        Some(blocks) => blocks,
        None => blocks.insert(scan.bind(py).call0()?.try_iter()?.unbind()),
    };
    blocks.bind(py).clone().next().map(|series| read_stream(&series?)).transpose()
}

fn model_bytes<'py>(py: Python<'py>, models: &ArrayRef) -> Option<Bound<'py, PyBytes>> {
    models.is_valid(0).then(|| PyBytes::new(py, models.as_binary_view().value(0)))
}
