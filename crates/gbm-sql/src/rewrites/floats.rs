//! Reads `FLOAT` as 64 bits where Postgres' clients mean that. DataFusion would round every value to 32 bits.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, DataType, ExactNumberInfo, VisitorMut};

/// Widens `FLOAT(53)` anywhere, and a plain `FLOAT` in a table's columns.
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
