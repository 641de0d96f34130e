//! Keeps the optimizer's generated column names distinct when a plan is optimized twice.
//!
//! `CREATE TABLE AS`, `PREPARE` and a cluster all optimize twice, and each time DataFusion numbers the common
//! subexpressions from 1. A call's result and its struct of features could then get the same name, and a field would be
//! read from the wrong struct.

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub struct SkipUsedAliases;

impl OptimizerRule for SkipUsedAliases {
    fn name(&self) -> &str {
        "gbm_skip_used_aliases"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        plan.apply_with_subqueries(|node| {
            let numbers = node.schema().fields().iter().filter_map(|field| field.name().strip_prefix("__common_expr_"));
            if let Some(last) = numbers.filter_map(|number| number.parse::<u32>().ok()).max() {
                config.alias_generator().update_min_id(last as usize);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Transformed::no(plan))
    }
}
