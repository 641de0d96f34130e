//! The core's errors, and panics, as DataFusion's errors.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_gbm::{Error, ErrorKind};
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};

/// An error of the core, under the name of the SQL function that met it.
pub fn translate(function: &str, error: Error) -> DataFusionError {
    let message = format!("{function}: {error}");
    match error.kind() {
        ErrorKind::Option => DataFusionError::Plan(message),
        ErrorKind::Memory => DataFusionError::ResourcesExhausted(message),
        _ => DataFusionError::Execution(message),
    }
}

/// Turns a panic into an error. Behind DataFusion's FFI, a panic would abort the host.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        internal_err!("a gbm function panicked: {}", text.unwrap_or("no message"))
    })
}
