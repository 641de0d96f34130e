//! Compares and orders intervals by their lengths, with 30 days to a month, as Postgres does.
//!
//! DataFusion compares their months, then their days and then the rest. So it finds 25 hours less than a day, and a
//! duration, which it converts to hours, less than any number of days.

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
    LogicalPlanBuilder, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, SortExpr, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

#[derive(Debug)]
pub struct ByLength;

fn is_interval(expr: &Expr, schema: &DFSchema) -> bool {
    matches!(expr.get_type(schema), Ok(DataType::Interval(_)))
}

fn seconds(interval: &Expr) -> Expr {
    date_part(lit("epoch"), interval.clone())
}

fn justified(interval: Expr) -> Expr {
    ScalarUDF::from(JustifyHours::default()).call(vec![interval])
}

/// Replaces those of `keys` that are intervals with their lengths, and returns whether there were any.
fn measure<'a>(keys: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let intervals = keys.into_iter().filter(|key| is_interval(key, schema));
    intervals.map(|key| *key = seconds(key)).count() > 0
}

fn measure_order(order: &mut [SortExpr], schema: &DFSchema) -> bool {
    measure(order.iter_mut().map(|key| &mut key.expr), schema)
}

impl FunctionRewrite for ByLength {
    fn name(&self) -> &str {
        "intervals_by_length"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let is_changed = match &mut expr {
            // Whole days become days, so that `date_part` and `GROUP BY` see them as such.
            Expr::Cast(cast) if cast.field.data_type() == &INTERVAL => {
                let is_duration = matches!(cast.expr.get_type(schema), Ok(DataType::Duration(_)));
                return Ok(if is_duration { Transformed::yes(justified(expr)) } else { Transformed::no(expr) });
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
                right,
            }) => measure([&mut **left, right], schema),
            Expr::Between(Between { expr, low, high, .. }) => measure([&mut **expr, low, high], schema),
            Expr::InList(list) => measure([&mut *list.expr].into_iter().chain(&mut list.list), schema),
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. })
                if is_interval(expr, schema) =>
            {
                let lengths = subquery.subquery.schema().columns().into_iter().map(|column| seconds(&column.into()));
                subquery.subquery =
                    LogicalPlanBuilder::from(subquery.subquery.clone()).project(lengths)?.build()?.into();
                measure([&mut **expr], schema)
            }
            Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) if is_interval(operand, schema) => measure(
                [&mut **operand].into_iter().chain(when_then_expr.iter_mut().map(|(when, _)| &mut **when)),
                schema,
            ),
            Expr::ScalarFunction(call) if call.args.first().is_some_and(|first| is_interval(first, schema)) => {
                return Ok(chosen_by_length(call).map_or(Transformed::no(expr), Transformed::yes));
            }
            Expr::AggregateFunction(call) => match (call.func.name(), &call.params.args[..]) {
                (name @ ("min" | "max"), [value]) if is_interval(value, schema) => {
                    call.params.order_by = vec![seconds(value).sort(name == "min", false)];
                    (call.func, call.params.distinct) = (first_value_udaf(), false);
                    true
                }
                _ => measure_order(&mut call.params.order_by, schema),
            },
            Expr::WindowFunction(call) => match (call.fun.name(), &call.params.args[..]) {
                (name @ ("min" | "max"), [value]) if is_interval(value, schema) => {
                    return plan_err!(
                        "a window cannot find the {name} of intervals. Write {name}(extract(epoch FROM x))"
                    );
                }
                _ => measure_order(&mut call.params.order_by, schema),
            },
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    }
}

/// Returns `greatest`, `least` or `nullif` as a choice by length among the intervals as they stand.
fn chosen_by_length(call: &ScalarFunction) -> Option<Expr> {
    let choice = |length: Expr, values: &[Expr], otherwise: Option<&Expr>| {
        let arms = values.iter().map(|value| (Box::new(seconds(value)), Box::new(value.clone())));
        Expr::Case(Case::new(Some(Box::new(length)), arms.collect(), otherwise.cloned().map(Box::new)))
    };
    match (call.name(), &call.args[..]) {
        ("greatest" | "least", values) => {
            Some(choice(call.func.call(values.iter().map(seconds).collect()), values, None))
        }
        ("nullif", [value, other]) => {
            let differs = Expr::BinaryExpr(BinaryExpr::new(
                seconds(value).into(),
                Operator::IsDistinctFrom,
                seconds(other).into(),
            ));
            Some(Expr::Case(Case::new(None, vec![(differs.into(), value.clone().into())], None)))
        }
        _ => None,
    }
}

/// The keys of sorts and joins, which are parts of a plan and of no expression.
impl AnalyzerRule for ByLength {
    fn name(&self) -> &str {
        "interval_keys_by_length"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let analyzed = plan.transform_up_with_subqueries(|mut node| {
            let is_changed = match &mut node {
                LogicalPlan::Sort(sort) => measure_order(&mut sort.expr, sort.input.schema()),
                LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.sort_expr.as_mut().is_some_and(|order| {
                    measure_order(order.get_mut(distinct.on_expr.len()..).unwrap_or_default(), distinct.input.schema())
                }),
                LogicalPlan::Join(join) => {
                    let is_changed = measure(join.on.iter_mut().map(|(left, _)| left), join.left.schema())
                        | measure(join.on.iter_mut().map(|(_, right)| right), join.right.schema());
                    // The keys of `USING` must be plain columns.
                    join.join_constraint = if is_changed { JoinConstraint::On } else { join.join_constraint };
                    is_changed
                }
                _ => false,
            };
            Ok(Transformed::new_transformed(node, is_changed))
        })?;
        Ok(analyzed.data)
    }
}

/// Postgres' `justify_hours`: each 24 hours of an interval become a day.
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
        const DAY: i128 = 86_400_000_000_000;
        let intervals = call.args[0].to_array(call.number_rows)?;
        let justify = |interval: IntervalMonthDayNano| {
            let nanoseconds = i128::from(interval.days) * DAY + i128::from(interval.nanoseconds);
            let days =
                (nanoseconds / DAY).try_into().map_err(|_| exec_datafusion_err!("an interval is out of range"))?;
            Result::<_>::Ok(IntervalMonthDayNano::new(interval.months, days, (nanoseconds % DAY) as i64))
        };
        let justified = intervals
            .as_primitive::<IntervalMonthDayNanoType>()
            .try_unary::<_, IntervalMonthDayNanoType, _>(justify)?;
        Ok(ColumnarValue::Array(Arc::new(justified)))
    }
}
