//! Stops a query in a forked child before it can hang. `polars_gbm/_fork.py` decides when that is needed.
//!
//! An expression that was built before the fork runs none of the package's Python. But Polars asks the plugin for the
//! type of its result while it plans the query, before it waits for the threads that the child lacks.

use std::sync::OnceLock;

use polars_core::prelude::PolarsResult;
use pyo3::prelude::*;

use crate::bridge::failure;

static REFUSAL: OnceLock<String> = OnceLock::new();

/// Makes every later query in this process fail with `message`, if it calls the plugin.
#[pyfunction]
pub fn refuse_queries(message: String) {
    REFUSAL.get_or_init(|| message);
}

/// Fails if this process cannot run a query.
pub fn check() -> PolarsResult<()> {
    REFUSAL.get().map_or(Ok(()), |message| Err(failure(message)))
}
