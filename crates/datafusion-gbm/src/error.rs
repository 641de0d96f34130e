//! Converts the core's errors, and panics, to DataFusion's errors.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_gbm::{Error, ErrorKind};
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};

/// Converts an error of the core, and prefixes its message with the name of the SQL function.
pub fn translate(function: &str, error: Error) -> DataFusionError {
    let message = format!("{function}: {error}");
    match error.kind() {
        ErrorKind::Option => DataFusionError::Plan(message),
        ErrorKind::Memory => DataFusionError::ResourcesExhausted(message),
        _ => DataFusionError::Execution(message),
    }
}

/// Runs `work`, and converts a panic to an error. A panic that crossed DataFusion's FFI would abort the host process.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        internal_err!("a gbm function panicked: {}", text.unwrap_or("no message"))
    })
}
