//! Reads `'\x0102'::bytea` as two bytes, which is how psycopg2 sends a model. DataFusion would take the six characters.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Value, VisitorMut};

pub struct HexText;

impl VisitorMut for HexText {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Cast { expr: operand, data_type: ast::DataType::Bytea, .. } = expr
            && let ast::Expr::Value(literal) = operand.as_mut()
            && let Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) = &literal.value
            && let Some(digits) = text.strip_prefix("\\x")
        {
            literal.value = Value::HexStringLiteral(digits.into());
        }
        ControlFlow::Continue(())
    }
}
