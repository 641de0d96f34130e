//! Counts the tables that clients make against the memory limit, which DataFusion does not.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::arrow::array::{ArrayData, RecordBatch};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;

/// The memory of each table, until the table is gone.
#[derive(Default)]
pub struct Ledger(Mutex<Vec<(Weak<dyn TableProvider>, MemoryReservation)>>);

impl Ledger {
    pub fn release_dropped(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|(table, _)| table.strong_count() > 0);
    }

    /// Runs a plan that changes something. The rows for a table in memory are gathered first, within the limit, so
    /// other clients also see a table that is being replaced until its successor is ready.
    pub async fn run(&self, mut plan: LogicalPlan, ctx: &SessionContext) -> Result<Vec<RecordBatch>> {
        let (name, input) = match &mut plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create))
                if create.or_replace || !ctx.table_exist(create.name.clone())? =>
            {
                (create.name.clone(), &mut create.input)
            }
            LogicalPlan::Dml(insert)
                if matches!(insert.op, WriteOp::Insert(_)) && source_as_provider(&insert.target)?.is::<MemTable>() =>
            {
                (insert.table_name.clone(), &mut insert.input)
            }
            _ => return ctx.execute_logical_plan(plan).await?.collect().await,
        };
        let reservation = MemoryConsumer::new(format!("the table {name}")).register(&ctx.runtime_env().memory_pool);
        let mut rows = DataFrame::new(ctx.state(), input.as_ref().clone()).execute_stream().await?;
        let (mut batches, mut seen) = (Vec::new(), HashSet::new());
        while let Some(batch) = rows.try_next().await? {
            reservation.try_grow(batch.columns().iter().map(|column| new_bytes(&column.to_data(), &mut seen)).sum())?;
            batches.push(batch);
        }
        let gathered = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![batches])?));
        *input = Arc::new(LogicalPlanBuilder::scan("rows", gathered, None)?.build()?);
        let outcome = ctx.execute_logical_plan(plan).await?.collect().await?;
        let table = Arc::downgrade(&ctx.table_provider(name).await?);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((table, reservation));
        Ok(outcome)
    }
}

/// The bytes of the buffers that are not among those `seen`. Batches may be slices of one array.
fn new_bytes(data: &ArrayData, seen: &mut HashSet<usize>) -> usize {
    let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
    let own: usize = buffers.filter(|own| seen.insert(own.data_ptr().addr().get())).map(|own| own.capacity()).sum();
    own + data.child_data().iter().map(|child| new_bytes(child, seen)).sum::<usize>()
}
