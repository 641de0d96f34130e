//! Stops a query in a forked child before it can hang. `polars_gbm/_fork.py` decides when that is needed.
//!
//! An expression that was built before the fork runs none of the package's Python, so Python cannot stop it. But Polars
//! asks the plugin for the result's type while it plans the query, before it waits for the missing threads.

use std::sync::OnceLock;

use polars_core::prelude::PolarsResult;
use pyo3::prelude::*;

use crate::errors::compute_error;

/// The error for every query, once this process is known to be unable to run one.
static ERROR_MESSAGE: OnceLock<String> = OnceLock::new();

/// Makes every later query in this process fail with `message`, if it calls the plugin.
#[pyfunction]
pub fn refuse_queries(message: String) {
    ERROR_MESSAGE.get_or_init(|| message);
}

/// Fails if this process cannot run a query.
pub fn check() -> PolarsResult<()> {
    ERROR_MESSAGE.get().map_or(Ok(()), |message| Err(compute_error(message)))
}
