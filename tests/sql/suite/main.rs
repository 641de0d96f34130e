//! All integration tests, in one binary because each binary links DataFusion.

mod accumulators;
mod plans;
mod single_rows;
mod slt;

use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::{SessionConfig, SessionContext};

fn session(config: SessionConfig) -> SessionContext {
    let ctx = SessionContext::new_with_config(config.with_information_schema(true));
    datafusion_gbm::register(&ctx).unwrap();
    ctx
}

async fn query(ctx: &SessionContext, sql: &str) -> datafusion::error::Result<RecordBatch> {
    let frame = ctx.sql(sql).await?;
    let empty = RecordBatch::new_empty(frame.schema().inner().clone());
    let batches = frame.collect().await?;
    Ok(datafusion::arrow::compute::concat_batches(batches.first().unwrap_or(&empty).schema_ref(), &batches)?)
}
