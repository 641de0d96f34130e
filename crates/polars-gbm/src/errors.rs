//! Wraps a message as the error that each host expects: Polars inside a query, and Python outside one.

use polars_core::prelude::PolarsError;
use pyo3::PyErr;
use pyo3::exceptions::PyValueError;

/// Returns Polars' `ComputeError` with this message.
pub fn compute_error(error: impl ToString) -> PolarsError {
    PolarsError::ComputeError(error.to_string().into())
}

/// Returns Python's `ValueError` with this message.
pub fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
