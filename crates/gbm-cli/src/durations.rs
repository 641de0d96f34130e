//! Compares a duration with an interval by their lengths.
//!
//! DataFusion compares their months, then their days and then the rest, so it finds nine days less than `INTERVAL '1 day'`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Operator, lit};

const DAY: i64 = 86_400_000_000_000;

#[derive(Debug)]
pub struct CompareDurations;

impl FunctionRewrite for CompareDurations {
    fn name(&self) -> &str {
        "compare_durations"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let operands: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => vec![left, right],
            Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
            _ => return Ok(Transformed::no(expr)),
        };
        let is_duration = |own: &&mut Expr| matches!(own.get_type(schema), Ok(DataType::Duration(_)));
        if !operands.iter().any(|own| length(own).is_some()) || !operands.iter().any(is_duration) {
            return Ok(Transformed::no(expr));
        }
        for operand in operands {
            if let Some(nanoseconds) = length(operand) {
                *operand = lit(ScalarValue::DurationNanosecond(Some(nanoseconds)));
            }
        }
        Ok(Transformed::yes(expr))
    }
}

/// That of a constant interval in nanoseconds. As in Postgres, a month has 30 days.
fn length(expr: &Expr) -> Option<i64> {
    let value = match expr {
        Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Interval(_)) => {
            cast.expr.as_literal()?.cast_to(cast.field.data_type()).ok()?
        }
        _ => expr.as_literal()?.clone(),
    };
    let ScalarValue::IntervalMonthDayNano(Some(own)) = value else { return None };
    Some((30 * i64::from(own.months) + i64::from(own.days)).saturating_mul(DAY).saturating_add(own.nanoseconds))
}
