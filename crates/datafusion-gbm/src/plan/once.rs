//! Evaluates a call once, however many fields of its result a query reads.
//!
//! DataFusion first shares the call among the fields, but then pushes each field access down the plan with a copy of
//! the call inside. This rule runs last, and eliminates those copies again.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::calls::function_of;

#[derive(Debug)]
pub struct EvaluateOnce;

impl OptimizerRule for EvaluateOnce {
    fn name(&self) -> &str {
        "gbm_evaluate_once"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        for expr in plan.expressions() {
            if expr.exists(|part| Ok(function_of(part).is_some()))? {
                return CommonSubexprEliminate::new().rewrite(plan, config);
            }
        }
        Ok(Transformed::no(plan))
    }
}
