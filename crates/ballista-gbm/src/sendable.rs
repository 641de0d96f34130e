//! Decides whether a logical plan can be sent to the scheduler. DataFusion's encoding silently drops some parts of a
//! plan.

use std::sync::LazyLock;

use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Returns whether a plan has the same effect on the cluster as it would in the client.
pub fn is_sendable(plan: &LogicalPlan) -> Result<bool> {
    let has_unsendable_node = plan.exists(|node| match node {
        // The encoding loses the options, and the working folder to which the path is relative.
        LogicalPlan::Copy(_) => Ok(true),
        // A lost executor would leave its files behind, and the retry would write the same rows again.
        LogicalPlan::Dml(_) => Ok(true),
        // The encoding loses the columns.
        LogicalPlan::EmptyRelation(empty) => Ok(!empty.schema.fields().is_empty()),
        // The encoding loses the work table that the steps of the recursion share.
        LogicalPlan::RecursiveQuery(_) => Ok(true),
        LogicalPlan::TableScan(scan) if source_as_provider(&scan.source)?.is::<CteWorkTable>() => Ok(true),
        _ => has_expression(node, is_changed_by_encoding),
    })?;
    Ok(!has_unsendable_node)
}

fn is_changed_by_encoding(expr: &Expr) -> bool {
    static DEFAULTS: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::default);
    match expr {
        // The encoding loses `FILTER` and `IGNORE NULLS`.
        Expr::WindowFunction(call) => {
            call.params.filter.is_some() || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
        }
        // The encoding loses any setting that a function has captured, such as the time zone of `to_timestamp`.
        Expr::ScalarFunction(call) => {
            let with_defaults = call.func.inner().with_updated_config(&DEFAULTS);
            with_defaults.is_some_and(|function| function != *call.func)
        }
        _ => false,
    }
}

/// Returns whether any expression of one node, or any part of such an expression, passes `test`.
pub fn has_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let search = node.apply_expressions(|expr| {
        Ok(if expr.exists(|part| Ok(test(part)))? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}
