//! Works out each ungrouped `gbm_train` of a plan beforehand: on shards if it has many rows, or too many for one
//! executor. Its one row then takes its place.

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
use crate::planner::{ClientPlanner, is_sendable};
use crate::scans::with_sendable_scans;
use crate::should_rerun;

/// An empty table of this name reaches the scheduler as the addresses of its executors.
pub const EXECUTORS: &str = "__gbm_executors";

/// How often training begins before a cluster that keeps losing executors is given up.
const MOST_TRIES: usize = 3;

pub async fn with_models_trained(
    mut plan: LogicalPlan,
    planner: &ClientPlanner,
    session: &dyn Session,
) -> Result<LogicalPlan> {
    loop {
        let mut lowest = None;
        plan = replace_lowest(plan, |node| Ok(lowest.insert(node).clone()))?;
        let Some(node) = lowest else { return Ok(plan) };
        let row = Cluster { planner, session }.row(node).await?;
        plan = replace_lowest(plan, |node| in_place_of(&node, &row))?;
    }
}

fn training(call: &Expr) -> Option<&AggregateFunction> {
    match call {
        Expr::Alias(alias) => training(&alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == TRAIN && !call.params.distinct => Some(call),
        _ => None,
    }
}

/// Replaces the first aggregation, from the bottom, that could train on shards.
fn replace_lowest(
    plan: LogicalPlan,
    mut replace: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut is_done = false;
    let replaced = plan.transform_up(|node| {
        let trains =
            |own: &Aggregate| own.group_expr.is_empty() && own.aggr_expr.iter().any(|own| training(own).is_some());
        if is_done || !matches!(&node, LogicalPlan::Aggregate(own) if trains(own)) || !is_sendable(&node)? {
            return Ok(Transformed::no(node));
        }
        is_done = true;
        replace(node).map(Transformed::yes)
    })?;
    Ok(replaced.data)
}

fn in_place_of(node: &LogicalPlan, row: &[ArrayRef]) -> Result<LogicalPlan> {
    let name = |place: usize| format!("c{place}");
    let columns = row.iter().zip(node.schema().fields()).enumerate();
    let columns = columns.map(|(place, (column, field))| (name(place), column.clone(), field.is_nullable()));
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?));
    let columns = node.schema().iter().enumerate();
    let columns = columns.map(|(place, (table, field))| col(name(place)).alias_qualified(table.cloned(), field.name()));
    LogicalPlanBuilder::scan("trained", table, None)?.project(columns)?.build()
}

struct Cluster<'a> {
    planner: &'a ClientPlanner,
    session: &'a dyn Session,
}

impl Cluster<'_> {
    /// The result of an aggregation.
    async fn row(&self, node: LogicalPlan) -> Result<Vec<ArrayRef>> {
        // What the client must read itself, it reads once.
        let node = with_sendable_scans(node, self.session).await?;
        let LogicalPlan::Aggregate(aggregate) = &node else { unreachable!("only its scans have changed") };
        if !self.is_large(&aggregate.input).await? {
            match self.one_row(node.clone()).await {
                Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {}
                result => return result,
            }
        }
        for _ in 0..MOST_TRIES {
            let (addresses, mut models) = (self.executors().await?, Vec::new());
            for _ in aggregate.aggr_expr.iter().filter_map(training) {
                models.push(Shards::open(&addresses, self.planner.monitor.as_ref()).await?);
            }
            if models.iter().any(Shards::is_empty) {
                return self.one_row(node).await;
            }
            let outcome = tokio::select! {
                result = self.on_shards(aggregate, &models) => Some(result),
                _ = select_all(models.iter().map(|shards| Box::pin(shards.hold()))) => None,
            };
            match outcome {
                Some(Ok(row)) => return Ok(row),
                Some(Err(error)) if !should_rerun(&error) && models[models.len() - 1].renew().await => {
                    return Err(error);
                }
                _ => self.planner.monitor.warning("An executor was lost, so training began again."),
            }
        }
        exec_err!(
            "the cluster lost an executor in each of {MOST_TRIES} tries at training. \
             If they run out of memory, give them a --memory-limit, and add more"
        )
    }

    async fn is_large(&self, input: &LogicalPlan) -> Result<bool> {
        let settings = self.session.config_options().extensions.get::<Settings>();
        let least @ 1.. = settings.cloned().unwrap_or_default().min_rows else { return Ok(true) };
        let first = LogicalPlanBuilder::from(input.clone()).limit(0, Some(least))?;
        let counted = self.one_row(first.aggregate(Vec::<Expr>::new(), [count(lit(1))])?.build()?).await?;
        Ok(counted[0].as_primitive::<Int64Type>().value(0) as usize >= least)
    }

    async fn executors(&self) -> Result<Vec<String>> {
        let schema = Arc::new(Schema::new(vec![Field::new("address", DataType::Utf8, false)]));
        let table = provider_as_source(Arc::new(MemTable::try_new(schema, vec![Vec::new()])?));
        let batches = self.run(LogicalPlanBuilder::scan(EXECUTORS, table, None)?.build()?).await?;
        Ok(batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten().map(String::from).collect())
    }

    /// One job loads the rows of every model, and works out the other aggregates, so that all see the same rows.
    async fn on_shards(&self, aggregate: &Aggregate, models: &[Shards]) -> Result<Vec<ArrayRef>> {
        let mut tickets = models.iter().map(Shards::ticket);
        let calls = aggregate.aggr_expr.iter().enumerate().map(|(place, call)| {
            let load = training(call).map(|AggregateFunction { params, .. }| {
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
            load.map_or_else(|| call.clone().unalias(), Expr::AggregateFunction).alias(format!("c{place}"))
        });
        let load = Aggregate::try_new(aggregate.input.clone(), Vec::new(), calls.collect())?;
        let mut row = self.one_row(LogicalPlan::Aggregate(load)).await?;
        let receipts = row.iter_mut().zip(&aggregate.aggr_expr).filter(|(_, call)| training(call).is_some());
        for ((column, _), shards) in receipts.collect::<Vec<_>>().into_iter().zip(models) {
            *column = shards.train(column, self.planner.monitor.clone()).await?;
            shards.close();
        }
        Ok(row)
    }

    async fn one_row(&self, plan: LogicalPlan) -> Result<Vec<ArrayRef>> {
        match self.run(plan).await?.into_iter().find(|batch| batch.num_rows() == 1) {
            Some(batch) => Ok(batch.columns().into()),
            None => exec_err!("the cluster gave no row for an aggregate"),
        }
    }

    async fn run(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        collect(self.planner.job(plan, self.session).await?, self.session.task_ctx()).await
    }
}
