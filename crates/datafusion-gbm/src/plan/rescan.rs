//! Gives an ungrouped `gbm_train` a plan node of its own, where its input is the same each time that it is read.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::bounded::first_stage;
use super::train_exec::{TrainExec, training_of};

type Plan = Arc<dyn ExecutionPlan>;

/// The nodes whose rows, in some order, follow from those of their inputs in any order. Windows and sums of floats are
/// not among them.
const REPEATABLE: &[&str] = &[
    "BufferExec",
    "CoalesceBatchesExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "EmptyExec",
    "FilterExec",
    "HashJoinExec",
    "InterleaveExec",
    "LazyMemoryExec",
    "NestedLoopJoinExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "RepartitionExec",
    "SortExec",
    "SortMergeJoinExec",
    "SortPreservingMergeExec",
    "UnionExec",
    "UnnestExec",
];
const EXACT_AGGREGATES: &[&str] = &["bool_and", "bool_or", "count", "max", "min"];

#[derive(Debug)]
pub struct TrainInScans;

impl PhysicalOptimizerRule for TrainInScans {
    fn name(&self) -> &str {
        "gbm_train_in_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // A scheduler sends its plans to executors, and has no way to send this node.
        if config.extensions.iter().any(|(prefix, _)| prefix == "ballista") {
            return Ok(plan);
        }
        plan.transform_up(|plan| Ok(in_scans(&plan)?.map_or(Transformed::no(plan), Transformed::yes))).data()
    }
}

fn in_scans(plan: &Plan) -> Result<Option<Plan>> {
    let Some(first) = plan.downcast_ref().and_then(first_stage) else { return Ok(None) };
    let calls = first.aggr_expr();
    let is_suited = first.group_expr().is_true_no_grouping()
        && calls.iter().any(|call| training_of(call).is_some())
        && calls.iter().all(|call| call.order_bys().is_empty() && (training_of(call).is_none() || !call.is_distinct()))
        && !has_volatile_expression(first)?
        && !first.input().exists(|node| is_repeatable(node.as_ref()).map(|is| !is))?;
    Ok(is_suited.then(|| Arc::new(TrainExec::new(first, plan.schema())) as Plan))
}

fn is_repeatable(node: &dyn ExecutionPlan) -> Result<bool> {
    let is_known = if let Some(source) = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source) {
        source.is::<FileScanConfig>() || source.is::<MemorySourceConfig>()
    } else if let Some(groups) = node.downcast_ref::<AggregateExec>() {
        // An ungrouped `max` leaves a filter in its scan, which would hide that row from the next one.
        !groups.group_expr().is_true_no_grouping()
            && groups.aggr_expr().iter().all(|call| EXACT_AGGREGATES.contains(&call.fun().name()))
    } else {
        REPEATABLE.contains(&node.name())
    };
    Ok(is_known && node.fetch().is_none() && !has_volatile_expression(node)?)
}

fn has_volatile_expression(node: &dyn ExecutionPlan) -> Result<bool> {
    let stop_at = |found| if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    Ok(node.apply_expressions(&mut |expr| Ok(stop_at(is_volatile(expr))))? == TreeNodeRecursion::Stop)
}
