//! Runs requests and blocking work concurrently.

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};

/// Returns the number of files whose metadata may be fetched at once.
pub(crate) fn max_metadata_requests(session: &dyn Session) -> usize {
    session.config_options().execution.meta_fetch_concurrency.get()
}

/// Waits for a task, and returns its result. If the task panicked, the panic continues in the caller.
pub(crate) async fn join_task<T: 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))
}
