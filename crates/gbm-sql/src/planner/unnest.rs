//! Gives the columns of `unnest(unnest(f(...)))` the names of the fields, such as `gain`.
//!
//! DataFusion names each after the whole expression, as in `UNNEST(...).gain`. So a query that unnests is wrapped in
//! `SELECT * FROM (...)`, which takes over its `ORDER BY`, and the columns are renamed between the two.

use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr, TableFactor, VisitorMut,
};

use crate::parse::syntax_tree::query_template;

/// The alias that marks the inner query.
const MARKER: &str = "__gbm_unnested";

pub struct WrapUnnests;

impl VisitorMut for WrapUnnests {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        let mut first = query.body.as_ref();
        while let SetExpr::SetOperation { left, .. } = first {
            first = left;
        }
        // After wrapping, `ORDER BY` sees only the selected columns. That must not affect the unnesting of a plain
        // list.
        let is_renamed = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(item) => {
                unnested_argument(item).is_some_and(|argument| query.order_by.is_none() || gives_structs(argument))
            }
            _ => false,
        };
        if first.as_select().is_some_and(|select| select.into.is_none() && select.projection.iter().any(is_renamed)) {
            let mut outer = query_template(&format!("SELECT * FROM (SELECT NULL) {MARKER}")).body;
            if let SetExpr::Select(select) = outer.as_mut()
                && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
            {
                std::mem::swap(&mut subquery.body, &mut query.body);
            }
            query.body = outer;
        }
        ControlFlow::Continue(())
    }
}

fn unnested_argument(expr: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else { return None };
    name.to_string().eq_ignore_ascii_case("unnest").then_some(argument)
}

fn gives_structs(expr: &ast::Expr) -> bool {
    let gives_struct = |name: String| ["gbm_summary", "gbm_evaluate"].contains(&name.to_lowercase().as_str());
    let is_summary = matches!(expr, ast::Expr::Function(call) if gives_struct(call.name.to_string()));
    is_summary || unnested_argument(expr).is_some()
}

/// Removes the alias of a query that [`WrapUnnests`] has wrapped, and returns whether the table was one.
pub fn take_marker(table: &mut TableFactor) -> bool {
    let TableFactor::Derived { alias, .. } = table else { return false };
    alias.take_if(|alias| alias.name.value == MARKER).is_some()
}

/// Renames each column that comes from a struct's field after that field, unless another column would have that name.
pub fn with_field_names(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let new_name = |column: &Column| {
        let short = field_name(&column.name);
        let is_unique = || columns.iter().filter(|other| field_name(&other.name) == short).count() == 1;
        (short != column.name && is_unique()).then(|| short.to_owned())
    };
    if !columns.iter().any(|column| new_name(column).is_some()) {
        return Ok(plan);
    }
    let renamed = columns.iter().map(|column| match new_name(column) {
        Some(name) => Expr::Column(column.clone()).alias(name),
        None => Expr::Column(column.clone()),
    });
    LogicalPlanBuilder::from(plan).project(renamed)?.build()
}

fn field_name(name: &str) -> &str {
    let is_unnested = ["UNNEST(", "__unnest_placeholder(", "gbm_"].iter().any(|prefix| name.starts_with(prefix));
    name.rsplit_once(").").filter(|_| is_unnested).map_or(name, |(_, field)| field)
}
