//! Counts clients' in-memory tables against the memory limit. DataFusion counts only the memory of running queries.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{ArrayData, RecordBatch};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;
use parking_lot::Mutex;

/// The memory that is reserved for each table. A reservation lasts until its table has been dropped.
#[derive(Default)]
pub struct TableMemory(Mutex<Vec<(Weak<dyn TableProvider>, MemoryReservation)>>);

impl TableMemory {
    pub fn release_dropped(&self) {
        self.0.lock().retain(|(table, _)| table.strong_count() > 0);
    }

    /// Runs a plan that is not a query, and reserves memory for the rows that it adds to an in-memory table.
    ///
    /// Those rows are collected before the plan runs. So other clients can read a table that is being replaced until
    /// the new table is ready.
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
            let bytes = batch.columns().iter().map(|column| unseen_bytes(&column.to_data(), &mut seen)).sum();
            reservation.try_grow(bytes)?;
            batches.push(batch);
        }
        let collected = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![batches])?));
        *input = Arc::new(LogicalPlanBuilder::scan("rows", collected, None)?.build()?);
        let outcome = ctx.execute_logical_plan(plan).await?.collect().await?;
        let table = Arc::downgrade(&ctx.table_provider(name).await?);
        self.0.lock().push((table, reservation));
        Ok(outcome)
    }
}

/// Returns the size of an array's buffers whose addresses are not in `seen`, and adds those addresses to it.
/// Batches may be slices of one array, which must be counted only once.
fn unseen_bytes(data: &ArrayData, seen: &mut HashSet<usize>) -> usize {
    let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
    let unseen = buffers.filter(|buffer| seen.insert(buffer.data_ptr().addr().get()));
    let bytes: usize = unseen.map(|buffer| buffer.capacity()).sum();
    bytes + data.child_data().iter().map(|child| unseen_bytes(child, seen)).sum::<usize>()
}
