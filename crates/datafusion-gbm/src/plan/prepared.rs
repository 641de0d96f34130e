//! Names the features of a prepared statement.
//!
//! Features are normally named in the analyzer, but `PREPARE` optimizes its plan without running the analyzer. The
//! optimizer would then drop the columns that a wildcard expands to, so this rule names the features first.

use std::sync::Arc;

use arrow_gbm::query::Parameter;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use super::arguments::NameFeatures;
use super::calls::function_of;

#[derive(Debug)]
pub struct NamePreparedFeatures;

impl OptimizerRule for NamePreparedFeatures {
    fn name(&self) -> &str {
        "gbm_name_prepared_features"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let search = plan.apply_with_subqueries(|node| {
            node.apply_expressions(|expr| {
                let is_found = expr.exists(|part| Ok(has_ungathered_features(part, node)))?;
                Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })
        })?;
        if search != TreeNodeRecursion::Stop {
            return Ok(Transformed::no(plan));
        }
        ApplyFunctionRewrites::new(vec![Arc::new(NameFeatures)]).analyze(plan, &config.options()).map(Transformed::yes)
    }
}

/// Returns whether an expression calls one of our functions with features that are not yet gathered into a struct.
fn has_ungathered_features(expr: &Expr, node: &LogicalPlan) -> bool {
    let arguments = match expr {
        Expr::ScalarFunction(call) => &call.args,
        Expr::AggregateFunction(call) => &call.params.args,
        Expr::WindowFunction(call) => &call.params.args,
        _ => return false,
    };
    let features = function_of(expr).and_then(|function| arguments.get(function.position(Parameter::Features)?));
    let data_type = features.and_then(|features| features.get_type(&merge_schema(&node.inputs())).ok());
    data_type.is_some_and(|data_type| !matches!(data_type, DataType::Struct(_)))
}
