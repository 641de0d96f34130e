//! Keeps the hours of an interval that is added to a date. DataFusion would return a date, and so drop them.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

/// Returns whether an expression is a constant interval of whole days or months.
pub(super) fn is_whole_days(interval: &Expr) -> bool {
    let value = match interval {
        Expr::Cast(cast) => cast.expr.as_literal().and_then(|value| value.cast_to(cast.field.data_type()).ok()),
        other => other.as_literal().cloned(),
    };
    matches!(value, Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.nanoseconds == 0)
}

/// Casts the date in `date + interval` or `date - interval` to a timestamp, unless the interval is whole days.
#[derive(Debug)]
pub struct DatePlusTime;

impl ExprPlanner for DatePlusTime {
    fn plan_binary_op(&self, mut sum: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(sum.op, BinaryOperator::Plus | BinaryOperator::Minus) {
            let may_have_hours = |operand: &Expr| {
                let is_interval = |data_type| matches!(data_type, DataType::Interval(_) | DataType::Duration(_));
                operand.get_type(schema).is_ok_and(is_interval) && !is_whole_days(operand)
            };
            let is_date = |operand: &Expr| matches!(operand.get_type(schema), Ok(DataType::Date32 | DataType::Date64));
            let as_timestamp = |date: &Expr| cast(date.clone(), DataType::Timestamp(TimeUnit::Microsecond, None));
            // The right operand is tested first, because the left one may be a long chain whose type is slow to find.
            if may_have_hours(&sum.right) && is_date(&sum.left) {
                sum.left = as_timestamp(&sum.left);
            } else if is_date(&sum.right) && may_have_hours(&sum.left) {
                sum.right = as_timestamp(&sum.right);
            }
        }
        Ok(PlannerResult::Original(sum))
    }
}
