//! Runs a statement on other tasks, so that the shell can show its progress and hear Ctrl-C meanwhile.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter};
use futures::{StreamExt, stream};
use gbm_session::{Outcome, PlannedStatement, Session};

/// Runs a statement, commits it unless it follows a `BEGIN`, and returns its rows if it has a result.
///
/// Dropping the future or the stream aborts the work. A panic becomes an error.
pub async fn execute(session: Arc<Session>, statement: PlannedStatement) -> Result<Option<SendableRecordBatchStream>> {
    let task = SpawnedTask::spawn(async move {
        let outcome = session.execute(statement).await?;
        session.transactions().commit_implicit().await.map(|()| outcome)
    });
    Ok(match task.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?? {
        Outcome::Rows(rows) => Some(read_on_task(rows)),
        Outcome::Count(n_rows) => {
            let count = RecordBatch::try_from_iter([("count", Arc::new(UInt64Array::from(vec![n_rows])) as ArrayRef)])?;
            Some(Box::pin(RecordBatchStreamAdapter::new(count.schema(), stream::iter([Ok(count)]))))
        }
        Outcome::Nothing => None,
    })
}

fn read_on_task(mut rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let mut builder = RecordBatchReceiverStreamBuilder::new(rows.schema(), 1);
    let sender = builder.tx();
    builder.spawn(async move {
        while let Some(batch) = rows.next().await {
            if sender.send(Ok(batch?)).await.is_err() {
                break;
            }
        }
        Ok(())
    });
    builder.build()
}
