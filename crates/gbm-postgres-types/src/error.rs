//! Errors that carry a SQLSTATE, the five-character code by which Postgres clients classify an error.

use std::error::Error;
use std::fmt;
use std::iter::successors;

use datafusion::error::DataFusionError;
use tokio_postgres::error::SqlState;

/// An error whose SQLSTATE is known. It displays as its message alone.
#[derive(Debug)]
pub struct SqlError {
    /// The error's SQLSTATE.
    pub state: SqlState,
    message: String,
}

/// Returns a DataFusion error that wraps a [`SqlError`].
pub fn sql_error(state: SqlState, message: impl Into<String>) -> DataFusionError {
    DataFusionError::External(Box::new(SqlError { state, message: message.into() }))
}

impl SqlError {
    /// Returns the first `SqlError` among the causes of `error`.
    pub fn find_in(error: &DataFusionError) -> Option<&Self> {
        successors(Some(error as &dyn Error), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for SqlError {}
