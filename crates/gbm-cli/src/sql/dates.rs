//! Keeps the hours of an interval that is added to a date. DataFusion's sum is a date, so it would drop them.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

/// Whether an expression is a constant interval of whole days or months.
pub(super) fn is_whole_days(interval: &Expr) -> bool {
    let value = match interval {
        Expr::Cast(cast) => cast.expr.as_literal().and_then(|value| value.cast_to(cast.field.data_type()).ok()),
        other => other.as_literal().cloned(),
    };
    matches!(value, Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.nanoseconds == 0)
}

/// Makes the sum a timestamp, unless the interval is known to be whole days.
#[derive(Debug)]
pub struct DatePlusTime;

impl ExprPlanner for DatePlusTime {
    fn plan_binary_op(&self, mut sum: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(sum.op, BinaryOperator::Plus | BinaryOperator::Minus) {
            let may_have_hours = |operand: &Expr| {
                let is_span = |found| matches!(found, DataType::Interval(_) | DataType::Duration(_));
                operand.get_type(schema).is_ok_and(is_span) && !is_whole_days(operand)
            };
            let is_date = |operand: &Expr| matches!(operand.get_type(schema), Ok(DataType::Date32 | DataType::Date64));
            let as_timestamp = |date: &Expr| cast(date.clone(), DataType::Timestamp(TimeUnit::Microsecond, None));
            // The right operand is asked first, since the left one may be a long chain whose type is slow to find.
            if may_have_hours(&sum.right) && is_date(&sum.left) {
                sum.left = as_timestamp(&sum.left);
            } else if is_date(&sum.right) && may_have_hours(&sum.left) {
                sum.right = as_timestamp(&sum.right);
            }
        }
        Ok(PlannerResult::Original(sum))
    }
}
