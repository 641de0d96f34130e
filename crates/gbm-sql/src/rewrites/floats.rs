//! Keeps the digits that DataFusion would lose by rounding a value to a float.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, DataType, ExactNumberInfo, Value, VisitorMut};

/// Gives 64 bits to `FLOAT(53)` anywhere, and to a plain `FLOAT` in a table's columns, as Postgres does.
pub struct WideFloats;

impl VisitorMut for WideFloats {
    type Break = ();

    fn post_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<()> {
        if let ast::Statement::CreateTable(table) = statement {
            for data_type in table.columns.iter_mut().map(|column| &mut column.data_type) {
                if *data_type == DataType::Float(ExactNumberInfo::None) || asks_for_more_bits(data_type) {
                    *data_type = DataType::DoublePrecision;
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Cast { data_type, .. } = expr
            && asks_for_more_bits(data_type)
        {
            *data_type = DataType::DoublePrecision;
        }
        ControlFlow::Continue(())
    }
}

fn asks_for_more_bits(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float(ExactNumberInfo::Precision(bits)) if *bits > f32::MANTISSA_DIGITS.into())
}

/// Quotes a number that is cast to a decimal, so that it is not read as a float first.
pub struct ExactDecimals;

impl VisitorMut for ExactDecimals {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Cast { expr: operand, data_type: DataType::Decimal(_) | DataType::Numeric(_), .. } = expr
            && let ast::Expr::Value(_) | ast::Expr::UnaryOp { .. } = operand.as_ref()
            && let text = operand.to_string()
            && text.contains('.')
            && text.strip_prefix('-').unwrap_or(&text).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        {
            **operand = ast::Expr::value(Value::SingleQuotedString(text));
        }
        ControlFlow::Continue(())
    }
}
