//! Makes a plan that runs on one machine fit to be sent to the scheduler, then hands it to Ballista's planner.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, TableReference, exec_err, plan_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, TableScan, lit};
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::TryStreamExt;

use crate::MESSAGE_BYTES;

#[derive(Debug)]
pub struct ClientPlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for ClientPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        if is_local(plan)? {
            return DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await;
        }
        let plan = self.with_subqueries_answered(plan.clone(), session).await?;
        self.0.create_physical_plan(&with_sendable_scans(plan, session).await?, session).await
    }
}

/// Whether the statement only describes a table, or changes one that lives in this process.
fn is_local(plan: &LogicalPlan) -> Result<bool> {
    Ok(match plan {
        LogicalPlan::DescribeTable(_) => true,
        LogicalPlan::Dml(change) => source_as_provider(&change.target)?.is::<MemTable>(),
        _ => false,
    })
}

impl ClientPlanner {
    /// Runs each scalar subquery as a job of its own and puts its value in its place. Ballista would make it a join,
    /// which fails inside an aggregate and puts a model on every row.
    async fn with_subqueries_answered(&self, plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
        if let LogicalPlan::Explain(_) = plan {
            return Ok(plan);
        }
        let mut answers = HashMap::new();
        for subquery in uncorrelated_subqueries(&plan)? {
            if let Entry::Vacant(entry) = answers.entry(subquery) {
                let answer = self.answer(&entry.key().subquery, session).await?;
                entry.insert(answer);
            }
        }
        let answered = plan.transform_up(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let answered = expr.transform_up(|part| match &part {
                    Expr::ScalarSubquery(subquery) if answers.contains_key(subquery) => {
                        Ok(Transformed::yes(lit(answers[subquery].clone())))
                    }
                    _ => Ok(Transformed::no(part)),
                })?;
                Ok(answered.update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(answered.data)
    }

    async fn answer(&self, subquery: &LogicalPlan, session: &dyn Session) -> Result<ScalarValue> {
        let mut batches = collect(self.create_physical_plan(subquery, session).await?, session.task_ctx()).await?;
        batches.retain(|batch| batch.num_rows() > 0);
        match &batches[..] {
            [] => ScalarValue::try_from(subquery.schema().field(0).data_type()),
            [batch] if batch.num_rows() == 1 => ScalarValue::try_from_array(batch.column(0), 0),
            _ => exec_err!("Scalar subquery returned more than one row"),
        }
    }
}

fn uncorrelated_subqueries(plan: &LogicalPlan) -> Result<Vec<Subquery>> {
    let mut found = Vec::new();
    let mut visit = |part: &Expr| {
        if let Expr::ScalarSubquery(subquery) = part
            && subquery.outer_ref_columns.is_empty()
        {
            found.push(subquery.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
    Ok(found)
}

/// Executors read files. Any other table, such as `range(10)`, is read here and travels with the plan.
async fn with_sendable_scans(plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
    let mut scans = Vec::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for scan in &mut scans {
        let table = source_as_provider(&scan.source)?;
        if !table.is::<ListingTable>() && !table.is::<MemTable>() {
            scan.source = provider_as_source(Arc::new(read_whole(scan, table.as_ref(), session).await?));
        }
        // A column's table is sent as text and parsed again, so 'sales.csv' arrives as the table csv in the schema
        // sales. The scan must arrive under the same name.
        scan.table_name = TableReference::parse_str_normalized(&scan.table_name.to_string(), true);
    }
    let mut scans = scans.into_iter();
    let replaced = plan.transform_down(|node| match node {
        LogicalPlan::TableScan(scan) => Ok(Transformed::yes(LogicalPlan::TableScan(scans.next().unwrap_or(scan)))),
        other => Ok(Transformed::no(other)),
    })?;
    Ok(replaced.data)
}

async fn read_whole(scan: &TableScan, table: &dyn TableProvider, session: &dyn Session) -> Result<MemTable> {
    let mut stream = execute_stream(table.scan(session, None, &scan.filters, scan.fetch).await?, session.task_ctx())?;
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        bytes += batch.get_array_memory_size();
        if bytes > MESSAGE_BYTES as usize {
            return plan_err!("'{}' is too large to send to a cluster. Put it in a Parquet file", scan.table_name);
        }
        batches.push(batch);
    }
    MemTable::try_new(table.schema(), vec![batches])
}
