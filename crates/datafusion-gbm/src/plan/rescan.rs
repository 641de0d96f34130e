//! Replaces an ungrouped `gbm_train` with a [`TrainExec`], if its input returns the same rows each time it is scanned.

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
use super::train_exec::{TrainExec, train_function};
use crate::settings::is_on_cluster;

type Plan = Arc<dyn ExecutionPlan>;

/// The nodes that return the same rows, in some order, whatever the order of their input rows. Window functions and
/// sums of floats do not.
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
/// The aggregates whose results do not depend on the order of the rows.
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
        // A Ballista scheduler sends its plans to executors, and cannot serialise a `TrainExec`.
        if is_on_cluster(config) {
            return Ok(plan);
        }
        plan.transform_up(|plan| Ok(as_train_exec(&plan)?.map_or(Transformed::no(plan), Transformed::yes))).data()
    }
}

/// Returns the [`TrainExec`] that can replace a node, if there is one.
fn as_train_exec(plan: &Plan) -> Result<Option<Plan>> {
    let Some(first) = plan.downcast_ref().and_then(first_stage) else { return Ok(None) };
    let calls = first.aggr_expr();
    let is_replaceable = first.group_expr().is_true_no_grouping()
        && calls.iter().any(|call| train_function(call).is_some())
        && calls.iter().all(|call| call.order_bys().is_empty())
        && !calls.iter().any(|call| train_function(call).is_some() && call.is_distinct())
        && !has_volatile_expression(first)?
        && !first.input().exists(|node| Ok(!is_repeatable(node.as_ref())?))?;
    Ok(is_replaceable.then(|| Arc::new(TrainExec::new(first, plan.schema())) as Plan))
}

/// Returns whether a node gives the same rows on every scan, provided that its inputs do.
fn is_repeatable(node: &dyn ExecutionPlan) -> Result<bool> {
    let is_known = if let Some(source) = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source) {
        source.is::<FileScanConfig>() || source.is::<MemorySourceConfig>()
    } else if let Some(groups) = node.downcast_ref::<AggregateExec>() {
        // An ungrouped `max` pushes a dynamic filter into its scan, which would hide the maximum from the next scan.
        !groups.group_expr().is_true_no_grouping()
            && groups.aggr_expr().iter().all(|call| EXACT_AGGREGATES.contains(&call.fun().name()))
    } else {
        REPEATABLE.contains(&node.name())
    };
    Ok(is_known && node.fetch().is_none() && !has_volatile_expression(node)?)
}

fn has_volatile_expression(node: &dyn ExecutionPlan) -> Result<bool> {
    let stop_at = |is_found| if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    Ok(node.apply_expressions(&mut |expr| Ok(stop_at(is_volatile(expr))))? == TreeNodeRecursion::Stop)
}
