//! Stops a statement when the client sends a cancel request, or when its time is up.

use std::time::Duration;

use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Interrupt {
    pub cancelled: CancellationToken,
    pub timeout: Option<Duration>,
}

impl Interrupt {
    /// Runs `work`, and drops it if it is interrupted.
    pub async fn guard<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cause = tokio::select! {
            outcome = work => return outcome,
            () = self.cancelled.cancelled() => "user request",
            () = tokio::time::sleep(self.timeout.unwrap_or_default()), if self.timeout.is_some() => "statement timeout",
        };
        Err(sql_error(SqlState::QUERY_CANCELED, format!("canceling statement due to {cause}")))
    }
}
