//! Runs a session's work on a separate thread. Parsing and planning never yield, so they would block other clients.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::session::ClientSession;

/// A handle to the work. Dropping it stops the work at its next `await`.
pub struct Task<T> {
    thread: JoinHandle<Option<Result<T>>>,
    _cancel_on_drop: DropGuard,
}

impl<T: Send + 'static> Task<T> {
    pub fn spawn<F: Future<Output = Result<T>> + Send + 'static>(
        session: &Arc<ClientSession>,
        work: impl FnOnce(Arc<ClientSession>) -> F,
    ) -> Self {
        let token = CancellationToken::new();
        let work = token.clone().run_until_cancelled_owned(work(session.clone()));
        let thread = session.shared.query_runtime.spawn_blocking(|| Handle::current().block_on(work));
        Self { thread, _cancel_on_drop: token.drop_guard() }
    }

    /// Waits for the result. A panic becomes an error.
    pub async fn join(&mut self) -> Result<T> {
        let outcome = (&mut self.thread).await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
        outcome.expect("only a drop cancels the work")
    }
}
