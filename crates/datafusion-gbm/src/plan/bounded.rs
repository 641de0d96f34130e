//! Under a memory limit, sorts the rows by group before they are aggregated, so that few groups are held at once.
//!
//! A hash aggregate spills and reads back its state in batches of thousands of groups. Here a group's state is all
//! its rows, so one such batch can be the whole table. A sort spills plain rows, and the aggregate above it finishes
//! each group as soon as the next begins. Doing it in one stage also keeps the rows from being counted twice.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, Partitioning, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::headroom::HeadroomExec;
use crate::aggregate::Aggregate;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct OneGroupAtATime;

impl PhysicalOptimizerRule for OneGroupAtATime {
    fn name(&self) -> &str {
        "gbm_one_group_at_a_time"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| Ok(sorted(&plan)?.map_or(Transformed::no(plan), Transformed::yes))).data()
    }
}

/// The same aggregation, with the same partitioning of its output, in one stage over sorted rows.
fn sorted(plan: &Plan) -> Result<Option<Plan>> {
    let Some(last) = plan.downcast_ref::<AggregateExec>() else { return Ok(None) };
    let Some(first) = first_stage(last).filter(|first| gains_from_sorting(first)) else { return Ok(None) };
    let keys = first.group_expr().input_exprs();
    let mut rows = first.input().clone();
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
    let (groups, calls, filters) =
        (first.group_expr().clone(), first.aggr_expr().to_vec(), first.filter_expr().to_vec());
    Ok(Some(Arc::new(AggregateExec::try_new(mode, groups, calls, filters, rows, first.input_schema())?)))
}

/// The stage that reads the rows, given the stage that gives the results.
fn first_stage(last: &AggregateExec) -> Option<&AggregateExec> {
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
    // A sort that spills would write a model out once for every row that it stands beside.
    let has_models = first.input().schema().fields().iter().any(|field| *field.data_type() == DataType::BinaryView);
    first.aggr_expr().iter().any(|call| call.fun().inner().is::<Aggregate>())
        && first.aggr_expr().iter().all(|call| call.order_bys().is_empty())
        && *first.input_order_mode() == InputOrderMode::Linear
        && !first.group_expr().has_grouping_set()
        && !(is_grouped && has_models)
}
