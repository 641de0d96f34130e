//! Under a memory limit, sorts the rows by group before they are aggregated, so that few groups are in memory at once.
//!
//! A hash aggregate spills its state, and reads it back, in batches of thousands of groups. For our aggregates a
//! group's state is all of its rows, so one such batch can be the whole table. A sort spills plain rows instead, and
//! the aggregate above the sort finishes each group as soon as the next group begins. Aggregating in one stage also
//! avoids reserving memory for the rows twice.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, Partitioning, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::headroom::HeadroomExec;
use crate::aggregate::Aggregate;
use crate::memory::SessionPool;

type Plan = Arc<dyn ExecutionPlan>;

/// Returns the session with [`OneGroupAtATime`] added, or `None` if it has no memory limit or already has that rule.
pub fn with_sorting_rule(state: &SessionState) -> Option<SessionState> {
    let is_limited = matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(_));
    let has_rule = state.physical_optimizers().iter().any(|rule| rule.name() == OneGroupAtATime.name());
    (is_limited && !has_rule).then(|| {
        let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
        let mut limited = builder.with_physical_optimizer_rule(Arc::new(OneGroupAtATime)).build();
        *limited.execution_props_mut() = state.execution_props().clone();
        limited
    })
}

/// Wraps a session's planner, and adds [`OneGroupAtATime`] if a `SET` statement has given the session a memory limit.
/// The rule cannot check for itself, because optimizer rules have no access to the limit.
#[derive(Debug)]
pub struct WatchMemoryLimit {
    pub planner: Arc<dyn QueryPlanner + Send + Sync>,
    /// Updated for each query, so that the functions use the session's current pool.
    pub pool: SessionPool,
}

#[async_trait]
impl QueryPlanner for WatchMemoryLimit {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
        self.pool.set(&session.runtime_env().memory_pool);
        match session.as_any().downcast_ref().and_then(with_sorting_rule) {
            Some(limited) => self.planner.create_physical_plan(plan, &limited).await,
            None => self.planner.create_physical_plan(plan, session).await,
        }
    }
}

#[derive(Debug)]
struct OneGroupAtATime;

impl PhysicalOptimizerRule for OneGroupAtATime {
    fn name(&self) -> &str {
        "gbm_one_group_at_a_time"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| Ok(aggregate_sorted(&plan)?.map_or(Transformed::no(plan), Transformed::yes))).data()
    }
}

/// Rewrites an aggregation as one stage over sorted rows, with the same output partitioning. Returns `None` for any
/// other node, and for an aggregation that would not benefit.
fn aggregate_sorted(plan: &Plan) -> Result<Option<Plan>> {
    let Some(last) = plan.downcast_ref::<AggregateExec>() else { return Ok(None) };
    let Some(first) = first_stage(last).filter(|first| gains_from_sorting(first)) else { return Ok(None) };
    let (mut rows, groups) = with_precomputed_keys(first)?;
    let keys = groups.input_exprs();
    let partitions = plan.output_partitioning().partition_count();
    if *first.mode() == AggregateMode::Partial {
        rows = match partitions {
            1 => Arc::new(CoalescePartitionsExec::new(rows)),
            _ => Arc::new(RepartitionExec::try_new(rows, Partitioning::Hash(keys.clone(), partitions))?),
        };
    }
    if let Some(order) = LexOrdering::new(keys.into_iter().map(PhysicalSortExpr::new_default)) {
        rows = Arc::new(HeadroomExec(Arc::new(SortExec::new(order, rows).with_preserve_partitioning(true))));
    }
    let mode = if partitions == 1 { AggregateMode::Single } else { AggregateMode::SinglePartitioned };
    let (calls, filters) = (first.aggr_expr().to_vec(), first.filter_expr().to_vec());
    Ok(Some(Arc::new(AggregateExec::try_new(mode, groups, calls, filters, rows, first.input_schema())?)))
}

/// Returns an aggregate's input and grouping keys, with volatile keys computed beforehand as extra columns.
///
/// The repartition, the sort and the aggregate each evaluate the keys, and would disagree on a key such as `random()`.
fn with_precomputed_keys(first: &AggregateExec) -> Result<(Plan, PhysicalGroupBy)> {
    let (input, groups) = (first.input().clone(), first.group_expr());
    if !groups.expr().iter().any(|(key, _)| is_volatile(key)) {
        return Ok((input, groups.clone()));
    }
    let column =
        |name: &str, index| -> (Arc<dyn PhysicalExpr>, String) { (Arc::new(Column::new(name, index)), name.into()) };
    let mut columns: Vec<_> =
        input.schema().fields().iter().zip(0..).map(|(field, index)| column(field.name(), index)).collect();
    let keys = groups.expr().iter().zip(columns.len()..).map(|((_, name), index)| column(name, index)).collect();
    columns.extend(groups.expr().iter().cloned());
    Ok((Arc::new(ProjectionExec::try_new(columns, input)?), PhysicalGroupBy::new_single(keys)))
}

/// Returns the stage of an aggregation that reads the rows, given the stage that returns the results.
pub fn first_stage(last: &AggregateExec) -> Option<&AggregateExec> {
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Some(last),
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            let mut below = last.input();
            while below.is::<RepartitionExec>() || below.is::<CoalescePartitionsExec>() {
                below = below.children()[0];
            }
            below.downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)
        }
        _ => None,
    }
}

fn gains_from_sorting(first: &AggregateExec) -> bool {
    let is_grouped = !first.group_expr().is_empty();
    // A sort that spills would write a copy of a model for every row that refers to that model.
    let has_models = first.input().schema().fields().iter().any(|field| *field.data_type() == DataType::BinaryView);
    first.aggr_expr().iter().any(|call| call.fun().inner().downcast_ref().is_some_and(Aggregate::holds_rows))
        && first.aggr_expr().iter().all(|call| call.order_bys().is_empty())
        && *first.input_order_mode() == InputOrderMode::Linear
        && !first.group_expr().has_grouping_set()
        && !(is_grouped && has_models)
}
