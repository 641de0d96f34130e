//! Orders the values of a Postgres enum by the declared order of its labels, although the values are read as text.
//!
//! Wherever a plan sorts or compares a value from an enum column, the value is replaced with its label's position.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::{Between, BinaryExpr, Case};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator, SortExpr, lit};

use super::table::AttachedTable;

/// The functions that return one of their arguments.
const CHOOSING_FUNCTIONS: [&str; 3] = ["coalesce", "nullif", "nvl"];
/// The aggregate and window functions that return a value of their first argument.
const VALUE_FUNCTIONS: [&str; 6] = ["any_value", "first_value", "last_value", "nth_value", "lag", "lead"];

/// Rewrites the sorts and comparisons of enum values in a plan. A plan that reads no enum is returned unchanged.
pub fn apply_label_order(plan: LogicalPlan) -> Result<LogicalPlan> {
    let search = plan.apply_with_subqueries(|node| {
        let reads_enum = matches!(node, LogicalPlan::TableScan(_))
            && (0..node.schema().fields().len()).any(|index| matches!(column_origin(node, index), Origin::Enum(_)));
        Ok(if reads_enum { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if search != TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let ordered = plan.transform_up_with_subqueries(|mut node| {
        let inputs: Vec<LogicalPlan> = node.inputs().into_iter().cloned().collect();
        let inputs: Vec<&LogicalPlan> = inputs.iter().collect();
        match &mut node {
            LogicalPlan::Sort(sort) => sort_by_position(&mut sort.expr, &inputs),
            // The keys of `DISTINCT ON` must match the first keys of its `ORDER BY`, so both are rewritten.
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                distinct.on_expr.iter_mut().for_each(|key| replace_by_position(key, &inputs));
                sort_by_position(distinct.sort_expr.as_deref_mut().unwrap_or_default(), &inputs);
            }
            _ => {}
        }
        let names = NamePreserver::new(&node);
        let rewritten = node.map_expressions(|expr| {
            let name = names.save(&expr);
            let rewritten = expr.transform_up(|part| rewrite_expr(part, &inputs).map(Transformed::yes))?;
            Ok(rewritten.update_data(|expr| name.restore(expr)))
        })?;
        Ok(Transformed::yes(rewritten.data))
    })?;
    Ok(ordered.data)
}

/// Rewrites an expression, if its result depends on the order of an enum's values.
fn rewrite_expr(mut expr: Expr, inputs: &[&LogicalPlan]) -> Result<Expr> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    let is_enum = |argument: &Expr| matches!(origin(argument, inputs), Origin::Enum(_));
    let refuse = |function: &str| {
        plan_err!("{function} cannot follow the order of an enum. Use ORDER BY or CASE, or cast the enum to TEXT")
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Lt | LtEq | Gt | GtEq, right }) => {
            compare_by_position(vec![left, right], inputs)?;
        }
        Expr::Between(Between { expr, low, high, .. }) => compare_by_position(vec![expr, low, high], inputs)?,
        Expr::AggregateFunction(call) => {
            let (is_min, is_max) = (call.func.name() == "min", call.func.name() == "max");
            if (is_min || is_max) && call.params.args.iter().any(is_enum) {
                call.func = first_value_udaf();
                call.params.distinct = false;
                call.params.order_by = vec![call.params.args[0].clone().sort(is_min, false)];
            }
            sort_by_position(&mut call.params.order_by, inputs);
        }
        Expr::WindowFunction(call) => {
            if matches!(call.fun.name(), "min" | "max") && call.params.args.iter().any(is_enum) {
                return refuse(&format!("{} with OVER", call.fun.name()));
            }
            sort_by_position(&mut call.params.order_by, inputs);
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least") && call.args.iter().any(is_enum) => {
            return refuse(call.name());
        }
        _ => {}
    }
    Ok(expr)
}

fn sort_by_position(keys: &mut [SortExpr], inputs: &[&LogicalPlan]) {
    keys.iter_mut().for_each(|key| replace_by_position(&mut key.expr, inputs));
}

fn replace_by_position(key: &mut Expr, inputs: &[&LogicalPlan]) {
    if let Origin::Enum(labels) = origin(key, inputs) {
        *key = position(key, &labels);
    }
}

fn compare_by_position(operands: Vec<&mut Expr>, inputs: &[&LogicalPlan]) -> Result<()> {
    let origins: Vec<Origin> = operands.iter().map(|operand| origin(operand, inputs)).collect();
    let Some(labels) = origins.iter().find_map(Origin::labels) else { return Ok(()) };
    for (operand, origin) in operands.into_iter().zip(&origins) {
        if !origin.is_within(labels) {
            return plan_err!(
                "cannot compare an enum with {}: its labels are {}. To compare text, cast the enum to TEXT",
                operand.human_display(),
                labels.join(", ")
            );
        }
        *operand = position(operand, labels);
    }
    Ok(())
}

/// Returns an expression for the position of a value among an enum's labels.
fn position(value: &Expr, labels: &[String]) -> Expr {
    let branches = labels.iter().zip(0_i32..).map(|(label, position)| (lit(label).into(), lit(position).into()));
    Expr::Case(Case::new(Some(Box::new(value.clone())), branches.collect(), None))
}

/// Where the values of an expression come from.
enum Origin {
    Enum(Arc<[String]>),
    /// Constants, which may be labels. The list omits NULL, and also parameters, whose values are not known yet.
    Constants(Vec<String>),
    Other,
}

impl Origin {
    fn labels(&self) -> Option<&Arc<[String]>> {
        if let Self::Enum(labels) = self { Some(labels) } else { None }
    }

    /// Returns whether every value from this origin is one of the labels.
    fn is_within(&self, labels: &[String]) -> bool {
        match self {
            Self::Enum(other) => **other == *labels,
            Self::Constants(texts) => texts.iter().all(|text| labels.contains(text)),
            Self::Other => false,
        }
    }

    /// Returns the origin of values that may come from either of two origins.
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constants(left), Self::Constants(right)) => Self::Constants([left, right].concat()),
            (Self::Enum(labels), other) | (other, Self::Enum(labels)) if other.is_within(&labels) => Self::Enum(labels),
            _ => Self::Other,
        }
    }
}

fn origin(expr: &Expr, inputs: &[&LogicalPlan]) -> Origin {
    let any_of = |exprs: Vec<&Expr>| {
        exprs.into_iter().map(|expr| origin(expr, inputs)).reduce(Origin::merge).unwrap_or(Origin::Other)
    };
    match expr {
        Expr::Column(column) => inputs
            .iter()
            .find_map(|input| Some(column_origin(input, input.schema().maybe_index_of_column(column)?)))
            .unwrap_or(Origin::Other),
        Expr::Alias(alias) => origin(&alias.expr, inputs),
        Expr::Literal(value, _) if value.is_null() => Origin::Constants(Vec::new()),
        Expr::Literal(value, _) => Origin::Constants(vec![value.to_string()]),
        Expr::Placeholder(_) => Origin::Constants(Vec::new()),
        Expr::Cast(cast) if matches!(*cast.expr, Expr::Placeholder(_)) => Origin::Constants(Vec::new()),
        Expr::ScalarSubquery(subquery) => column_origin(&subquery.subquery, 0),
        Expr::Case(case) => {
            any_of(case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr).map(AsRef::as_ref).collect())
        }
        Expr::ScalarFunction(call) if CHOOSING_FUNCTIONS.contains(&call.name()) => any_of(call.args.iter().collect()),
        Expr::AggregateFunction(call) if VALUE_FUNCTIONS.contains(&call.func.name()) => {
            any_of(call.params.args.iter().take(1).collect())
        }
        // The third argument of `lag` and `lead` is a default value, which they may return too.
        Expr::WindowFunction(call) if VALUE_FUNCTIONS.contains(&call.fun.name()) => {
            any_of(call.params.args.iter().step_by(2).collect())
        }
        _ => Origin::Other,
    }
}

/// Returns the origin of one of a plan's output columns.
fn column_origin(plan: &LogicalPlan, index: usize) -> Origin {
    let (inputs, column) = (plan.inputs(), Column::from(plan.schema().qualified_field(index)));
    match plan {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source)
            .ok()
            .and_then(|table| table.downcast_ref::<AttachedTable>()?.enum_labels(&column.name))
            .map_or(Origin::Other, Origin::Enum),
        LogicalPlan::Projection(projection) => origin(&projection.expr[index], &inputs),
        LogicalPlan::Distinct(Distinct::On(distinct)) => origin(&distinct.select_expr[index], &inputs),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            inputs.iter().map(|input| column_origin(input, index)).reduce(Origin::merge).unwrap_or(Origin::Other)
        }
        // An aggregation or a window computes some of its columns. All other columns come unchanged from the inputs.
        _ => {
            let computed = plan.columnized_output_exprs().unwrap_or_default();
            match computed.into_iter().find(|(_, output)| *output == column) {
                Some((expr, _)) if !inputs.iter().any(|input| input.schema().has_column(&column)) => {
                    origin(expr, &inputs)
                }
                _ => origin(&Expr::Column(column), &inputs),
            }
        }
    }
}
