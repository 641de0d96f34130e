//! Evaluates each ungrouped `gbm_train` of a plan in advance, and replaces the aggregation with its one row of results.
//!
//! A model trains on shards if it has at least `gbm.min_rows_to_distribute` rows, or if one executor runs out of
//! memory.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use datafusion::catalog::{MemTable, Session};
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::physical_plan::collect;
use datafusion_gbm::large::{Settings, TRAIN};
use futures::future::select_all;

use super::driver::Shards;
use super::load::load_function;
use crate::audit::should_rerun;
use crate::client::Client;
use crate::codec::EXECUTORS_TABLE;
use crate::scans::with_sendable_scans;
use crate::sendable::is_sendable;

/// The number of times that training is tried on a cluster that keeps losing executors.
const MAX_TRIES: usize = 3;

/// Trains the ungrouped models of a plan, innermost first, and returns the plan with their results in their place.
pub async fn train_ungrouped_models(
    mut plan: LogicalPlan,
    client: &Client,
    session: &dyn Session,
) -> Result<LogicalPlan> {
    loop {
        // A tree walk cannot await, so one walk finds the node and a second walk replaces it.
        let mut innermost = None;
        plan = replace_innermost_training(plan, |node| Ok(innermost.insert(node).clone()))?;
        let Some(node) = innermost else { return Ok(plan) };
        let row = Cluster { client, session }.evaluate_aggregate(node).await?;
        plan = replace_innermost_training(plan, |node| scan_of_result(&node, &row))?;
    }
}

/// Returns the call if it is a `gbm_train` without `DISTINCT`.
fn as_train_call(call: &Expr) -> Option<&AggregateFunction> {
    match call {
        Expr::Alias(alias) => as_train_call(&alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == TRAIN && !call.params.distinct => Some(call),
        _ => None,
    }
}

/// Applies `replace` to the first aggregation, from the bottom of the plan, that could train on shards.
fn replace_innermost_training(
    plan: LogicalPlan,
    mut replace: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut is_done = false;
    let replaced = plan.transform_up(|node| {
        let is_ungrouped_training = matches!(&node, LogicalPlan::Aggregate(aggregate)
            if aggregate.group_expr.is_empty() && aggregate.aggr_expr.iter().any(|call| as_train_call(call).is_some()));
        if is_done || !is_ungrouped_training || !is_sendable(&node)? {
            return Ok(Transformed::no(node));
        }
        is_done = true;
        replace(node).map(Transformed::yes)
    })?;
    Ok(replaced.data)
}

/// Returns a plan that has the schema of `node`, and returns only `row`.
fn scan_of_result(node: &LogicalPlan, row: &[ArrayRef]) -> Result<LogicalPlan> {
    let name = |index: usize| format!("c{index}");
    let columns = row.iter().zip(node.schema().fields()).enumerate();
    let columns = columns.map(|(index, (column, field))| (name(index), column.clone(), field.is_nullable()));
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?));
    let columns = node.schema().iter().enumerate();
    let columns = columns.map(|(index, (table, field))| col(name(index)).alias_qualified(table.cloned(), field.name()));
    LogicalPlanBuilder::scan("trained", table, None)?.project(columns)?.build()
}

/// The cluster, as one session uses it.
struct Cluster<'a> {
    client: &'a Client,
    session: &'a dyn Session,
}

impl Cluster<'_> {
    /// Returns the one row of an ungrouped aggregation.
    async fn evaluate_aggregate(&self, node: LogicalPlan) -> Result<Vec<ArrayRef>> {
        // Several jobs will scan the input. Tables that only the client can read are read once, here, for all of them.
        let node = with_sendable_scans(node, self.session).await?;
        let LogicalPlan::Aggregate(aggregate) = &node else { unreachable!("only its scans have changed") };
        if !self.is_large(&aggregate.input).await? {
            match self.run_for_one_row(node.clone()).await {
                Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {}
                result => return result,
            }
        }
        for _ in 0..MAX_TRIES {
            let (addresses, mut models) = (self.executor_addresses().await?, Vec::new());
            for _ in aggregate.aggr_expr.iter().filter_map(as_train_call) {
                models.push(Shards::open(&addresses, self.client.monitor.as_ref()).await?);
            }
            if models.iter().any(Shards::is_empty) {
                return self.run_for_one_row(node).await;
            }
            let outcome = tokio::select! {
                result = self.train_on_shards(aggregate, &models) => Some(result),
                _ = select_all(models.iter().map(|shards| Box::pin(shards.renew_until_lost()))) => None,
            };
            match outcome {
                Some(Ok(row)) => return Ok(row),
                // If the last model's shards are still alive, no executor was lost, so the error is the query's own.
                // The shards of earlier models may already be closed.
                Some(Err(error)) if !should_rerun(&error) && models[models.len() - 1].renew().await => {
                    return Err(error);
                }
                _ => self.client.monitor.warning("An executor was lost, so training began again."),
            }
        }
        exec_err!(
            "the cluster lost an executor in each of {MAX_TRIES} tries at training. \
             If they run out of memory, give them a --memory-limit, and add more"
        )
    }

    /// Returns whether the input has enough rows to be distributed. Counting stops at that threshold.
    async fn is_large(&self, input: &LogicalPlan) -> Result<bool> {
        let settings = self.session.config_options().extensions.get::<Settings>();
        let min_rows = settings.cloned().unwrap_or_default().min_rows;
        if min_rows == 0 {
            return Ok(true);
        }
        let first_rows = LogicalPlanBuilder::from(input.clone()).limit(0, Some(min_rows))?;
        let result = self.run_for_one_row(first_rows.aggregate(Vec::<Expr>::new(), [count(lit(1))])?.build()?).await?;
        let n_rows = result[0].as_primitive::<Int64Type>().value(0) as usize;
        Ok(n_rows >= min_rows)
    }

    async fn executor_addresses(&self) -> Result<Vec<String>> {
        let schema = Arc::new(Schema::new(vec![Field::new("address", DataType::Utf8, false)]));
        let table = provider_as_source(Arc::new(MemTable::try_new(schema, vec![Vec::new()])?));
        let batches = self.run(LogicalPlanBuilder::scan(EXECUTORS_TABLE, table, None)?.build()?).await?;
        Ok(batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten().map(String::from).collect())
    }

    /// Returns the one row of an aggregation, with each model trained on its shards.
    ///
    /// A single job uploads the rows of every model and evaluates the other aggregates, so that all see the same rows.
    async fn train_on_shards(&self, aggregate: &Aggregate, models: &[Shards]) -> Result<Vec<ArrayRef>> {
        let mut tickets = models.iter().map(Shards::ticket);
        let calls = aggregate.aggr_expr.iter().enumerate().map(|(index, call)| {
            let load = as_train_call(call).map(|AggregateFunction { params, .. }| {
                let arguments = tickets.next().into_iter().chain(params.args.iter().cloned()).collect();
                AggregateFunction::new_udf(
                    Arc::new(load_function()),
                    arguments,
                    false,
                    params.filter.clone(),
                    vec![],
                    None,
                )
            });
            load.map_or_else(|| call.clone().unalias(), Expr::AggregateFunction).alias(format!("c{index}"))
        });
        let load = Aggregate::try_new(aggregate.input.clone(), Vec::new(), calls.collect())?;
        let mut row = self.run_for_one_row(LogicalPlan::Aggregate(load)).await?;
        let receipts = row.iter_mut().zip(&aggregate.aggr_expr).filter(|(_, call)| as_train_call(call).is_some());
        for ((column, _), shards) in receipts.collect::<Vec<_>>().into_iter().zip(models) {
            *column = shards.train(column, self.client.monitor.clone()).await?;
            shards.close();
        }
        Ok(row)
    }

    async fn run_for_one_row(&self, plan: LogicalPlan) -> Result<Vec<ArrayRef>> {
        match self.run(plan).await?.into_iter().find(|batch| batch.num_rows() == 1) {
            Some(batch) => Ok(batch.columns().into()),
            None => exec_err!("the cluster gave no row for an aggregate"),
        }
    }

    async fn run(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        collect(self.client.plan_job(plan, self.session).await?, self.session.task_ctx()).await
    }
}
