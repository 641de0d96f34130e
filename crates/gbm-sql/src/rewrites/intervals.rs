//! Compares and orders intervals by their lengths, with 30 days to a month, as Postgres does.
//!
//! DataFusion compares months first, then days, then nanoseconds. So it finds 25 hours shorter than one day. It also
//! converts a duration to nanoseconds alone, and so finds any duration shorter than one day.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, exec_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::{InSubquery, ScalarFunction, SetComparison};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, ColumnarValue, Distinct, Expr, ExprSchemable, JoinConstraint, LogicalPlan,
    LogicalPlanBuilder, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, SortExpr, Volatility,
    binary_expr, lit,
};
use datafusion::optimizer::AnalyzerRule;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// Replaces an interval with its length in seconds wherever it is compared or sorted.
#[derive(Debug)]
pub struct ByLength;

fn is_interval(expr: &Expr, schema: &DFSchema) -> bool {
    matches!(expr.get_type(schema), Ok(DataType::Interval(_)))
}

fn seconds(interval: &Expr) -> Expr {
    date_part(lit("epoch"), interval.clone())
}

fn justify_hours(interval: Expr) -> Expr {
    ScalarUDF::from(JustifyHours::default()).call(vec![interval])
}

/// Replaces each key that is an interval with its length in seconds. Returns whether any key changed.
fn replace_with_lengths<'a>(keys: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut is_changed = false;
    for key in keys.into_iter().filter(|key| is_interval(key, schema)) {
        *key = seconds(key);
        is_changed = true;
    }
    is_changed
}

fn sort_by_length(order: &mut [SortExpr], schema: &DFSchema) -> bool {
    replace_with_lengths(order.iter_mut().map(|key| &mut key.expr), schema)
}

impl FunctionRewrite for ByLength {
    fn name(&self) -> &str {
        "intervals_by_length"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let is_changed = match &mut expr {
            // Each 24 hours of a duration become a day, so that `date_part` and `GROUP BY` see days.
            Expr::Cast(cast) if cast.field.data_type() == &INTERVAL => {
                let is_duration = matches!(cast.expr.get_type(schema), Ok(DataType::Duration(_)));
                return Ok(if is_duration { Transformed::yes(justify_hours(expr)) } else { Transformed::no(expr) });
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
                right,
            }) => replace_with_lengths([&mut **left, right], schema),
            Expr::Between(Between { expr, low, high, .. }) => replace_with_lengths([&mut **expr, low, high], schema),
            Expr::InList(list) => replace_with_lengths([&mut *list.expr].into_iter().chain(&mut list.list), schema),
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. })
                if is_interval(expr, schema) =>
            {
                let lengths = subquery.subquery.schema().columns().into_iter().map(|column| seconds(&column.into()));
                subquery.subquery =
                    LogicalPlanBuilder::from(subquery.subquery.clone()).project(lengths)?.build()?.into();
                replace_with_lengths([&mut **expr], schema)
            }
            Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) if is_interval(operand, schema) => {
                let whens = when_then_expr.iter_mut().map(|(when, _)| &mut **when);
                replace_with_lengths([&mut **operand].into_iter().chain(whens), schema)
            }
            Expr::ScalarFunction(call) if call.args.first().is_some_and(|first| is_interval(first, schema)) => {
                return Ok(choose_by_length(call).map_or(Transformed::no(expr), Transformed::yes));
            }
            Expr::AggregateFunction(call) => match (call.func.name(), &call.params.args[..]) {
                (name @ ("min" | "max"), [value]) if is_interval(value, schema) => {
                    call.params.order_by = vec![seconds(value).sort(name == "min", false)];
                    call.func = first_value_udaf();
                    call.params.distinct = false;
                    true
                }
                _ => sort_by_length(&mut call.params.order_by, schema),
            },
            Expr::WindowFunction(call) => match (call.fun.name(), &call.params.args[..]) {
                (name @ ("min" | "max"), [value]) if is_interval(value, schema) => {
                    return plan_err!(
                        "a window cannot find the {name} of intervals. Write {name}(extract(epoch FROM x))"
                    );
                }
                _ => sort_by_length(&mut call.params.order_by, schema),
            },
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    }
}

/// Rewrites `greatest`, `least` or `nullif` as a `CASE` that compares lengths and returns the original interval.
fn choose_by_length(call: &ScalarFunction) -> Option<Expr> {
    match (call.name(), &call.args[..]) {
        ("greatest" | "least", values) => {
            let chosen_length = call.func.call(values.iter().map(seconds).collect());
            let arms = values.iter().map(|value| (Box::new(seconds(value)), Box::new(value.clone())));
            Some(Expr::Case(Case::new(Some(Box::new(chosen_length)), arms.collect(), None)))
        }
        ("nullif", [value, other]) => {
            let differs = binary_expr(seconds(value), Operator::IsDistinctFrom, seconds(other));
            Some(Expr::Case(Case::new(None, vec![(differs.into(), value.clone().into())], None)))
        }
        _ => None,
    }
}

/// Rewrites the keys of sorts and joins. They belong to plan nodes, so the rewrite of expressions cannot reach them.
impl AnalyzerRule for ByLength {
    fn name(&self) -> &str {
        "interval_keys_by_length"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let analyzed = plan.transform_up_with_subqueries(|mut node| {
            let is_changed = match &mut node {
                LogicalPlan::Sort(sort) => sort_by_length(&mut sort.expr, sort.input.schema()),
                LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.sort_expr.as_mut().is_some_and(|order| {
                    // The first sort keys must stay the same as the keys of `DISTINCT ON`.
                    let later_keys = order.get_mut(distinct.on_expr.len()..).unwrap_or_default();
                    sort_by_length(later_keys, distinct.input.schema())
                }),
                LogicalPlan::Join(join) => {
                    let left_keys = join.on.iter_mut().map(|(left, _)| left);
                    let mut is_changed = replace_with_lengths(left_keys, join.left.schema());
                    let right_keys = join.on.iter_mut().map(|(_, right)| right);
                    is_changed |= replace_with_lengths(right_keys, join.right.schema());
                    // The keys of `USING` must be plain columns, so a rewritten join uses `ON`.
                    if is_changed {
                        join.join_constraint = JoinConstraint::On;
                    }
                    is_changed
                }
                _ => false,
            };
            Ok(Transformed::new_transformed(node, is_changed))
        })?;
        Ok(analyzed.data)
    }
}

/// Postgres' `justify_hours`, which converts each 24 hours of an interval to a day.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct JustifyHours(Signature);

impl Default for JustifyHours {
    fn default() -> Self {
        Self(Signature::exact(vec![INTERVAL], Volatility::Immutable))
    }
}

impl ScalarUDFImpl for JustifyHours {
    fn name(&self) -> &str {
        "justify_hours"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(INTERVAL)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        const NANOS_PER_DAY: i128 = 86_400_000_000_000;
        let intervals = call.args[0].to_array(call.number_rows)?;
        let justify = |interval: IntervalMonthDayNano| {
            let nanoseconds = i128::from(interval.days) * NANOS_PER_DAY + i128::from(interval.nanoseconds);
            let days = (nanoseconds / NANOS_PER_DAY)
                .try_into()
                .map_err(|_| exec_datafusion_err!("an interval is out of range"))?;
            Result::<_>::Ok(IntervalMonthDayNano::new(interval.months, days, (nanoseconds % NANOS_PER_DAY) as i64))
        };
        let justified = intervals
            .as_primitive::<IntervalMonthDayNanoType>()
            .try_unary::<_, IntervalMonthDayNanoType, _>(justify)?;
        Ok(ColumnarValue::Array(Arc::new(justified)))
    }
}
