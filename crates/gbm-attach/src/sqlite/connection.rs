//! Runs blocking SQLite work from async code.

use std::error::Error;
use std::path::Path;

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use rusqlite::{Connection, InterruptHandle, OpenFlags};

/// The name of the only schema in a SQLite file.
pub const SCHEMA: &str = "main";

/// The result of work that may fail with an error of SQLite or of DataFusion.
pub type SqliteResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Interrupts a connection's running statement when it is dropped.
struct InterruptOnDrop(InterruptHandle);

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

/// Opens a file, which must exist, and runs `work` on a separate thread. Dropping the future interrupts the work.
pub async fn with_connection<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&mut Connection) -> SqliteResult<T> + Send + 'static,
) -> Result<T> {
    let to_datafusion_error = |error: Box<dyn Error + Send + Sync>| match error.downcast::<DataFusionError>() {
        Ok(error) => *error,
        Err(error) => exec_datafusion_err!("{}: {error}", path.display()),
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags).map_err(|error| to_datafusion_error(error.into()))?;
    let _interrupt = InterruptOnDrop(connection.get_interrupt_handle());
    let outcome = tokio::task::spawn_blocking(move || work(&mut connection)).await;
    outcome.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.map_err(to_datafusion_error)
}
