//! Runs blocking SQLite work from async code.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use rusqlite::{Connection, InterruptHandle, OpenFlags};
use tokio::sync::Mutex;

/// The name of the only schema in a SQLite file.
pub const SCHEMA: &str = "main";

/// The result of work that may fail with an error of SQLite or of DataFusion.
pub type SqliteResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Interrupts a connection's running statement when it is dropped.
struct InterruptOnDrop(Option<InterruptHandle>);

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(InterruptHandle::interrupt);
    }
}

/// An open SQLite file. Dropping it rolls back its transaction, if it has one.
#[derive(Debug)]
pub struct OpenFile {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl OpenFile {
    /// Opens a file, which must exist.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(|error| translate(error.into(), path))?;
        Ok(Self { path: path.into(), connection: Arc::new(connection.into()) })
    }

    /// Runs `work` on a separate thread, after any earlier work. Dropping the future interrupts the work.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone().lock_owned().await;
        let mut interrupt = InterruptOnDrop(Some(connection.get_interrupt_handle()));
        let outcome = tokio::task::spawn_blocking(move || work(&connection)).await;
        interrupt.0 = None;
        outcome
            .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
            .map_err(|error| translate(error, &self.path))
    }
}

fn translate(error: Box<dyn Error + Send + Sync>, path: &Path) -> DataFusionError {
    match error.downcast::<DataFusionError>() {
        Ok(error) => *error,
        Err(error) => exec_datafusion_err!("{}: {error}", path.display()),
    }
}
