//! The parameters `$1`, `$2`, ... of the extended protocol. Each is cast to its type where it stands in the statement,
//! and its value enters only the plan.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Value, ValueWithSpan, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pgwire::api::Type;
use pgwire::types::FromSqlText;
use pgwire::types::format::FormatOptions;
use rust_decimal::Decimal;
use tokio_postgres::types::{FromSql, Kind};

use crate::cells::{Cell, Cells};
use crate::failure::coded;
use crate::script::SyntaxTree;

/// The most that the protocol can count.
const MOST: usize = u16::MAX as usize;

/// A placeholder's place among the parameters.
fn place_of(expr: &Expr) -> Option<usize> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr else { return None };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1).filter(|&place| place < MOST)
}

/// Visits inner expressions first. It passes over a `PREPARE`, whose placeholders are its own.
fn each_expression(statement: &mut Statement, visit: &mut impl FnMut(&mut Expr)) {
    if matches!(statement, Statement::Statement(own) if matches!(**own, ast::Statement::Prepare { .. })) {
        return;
    }
    let _ = visit_expressions_mut(&mut SyntaxTree(statement), |expr| {
        visit(expr);
        ControlFlow::<()>::Continue(())
    });
}

/// Gives every placeholder a place among the `types`. One with no type that follows `ANY` or `ALL` is a list of text.
pub fn declare(statement: &mut Statement, types: &mut Vec<Option<Type>>) {
    each_expression(statement, &mut |expr| match expr {
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
            place_of(right).into_iter().for_each(|place| _ = types[place].get_or_insert(Type::TEXT_ARRAY))
        }
        _ => types.resize(place_of(expr).map_or(0, |place| place + 1).max(types.len()), None),
    });
}

/// The type that a plan wants of each placeholder, by its name.
pub fn used_types(plan: &LogicalPlan) -> Result<HashMap<String, Option<DataType>>> {
    let mut types = plan.get_parameter_types()?;
    let mut note_cast = |expr: &logical_expr::Expr| {
        if let logical_expr::Expr::Cast(cast) = expr
            && let logical_expr::Expr::Placeholder(own) = cast.expr.as_ref()
        {
            types.insert(own.id.clone(), Some(cast.field.data_type().clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note_cast)))?;
    Ok(types)
}

/// Casts the placeholders whose types are known. A decimal gets the scale of its value, if that is known too.
pub fn typed(mut statement: Statement, types: &[Option<Type>], values: &[ScalarValue]) -> Statement {
    each_expression(&mut statement, &mut |expr| {
        let Some(place) = place_of(expr) else { return };
        let name = match (values.get(place).map(ScalarValue::data_type), types.get(place)) {
            (Some(DataType::Decimal128(precision, scale)), _) => format!("DECIMAL({precision}, {scale})"),
            (_, Some(Some(kind))) => types_of(kind).0,
            _ => return,
        };
        let data_type =
            Parser::new(&GenericDialect).try_with_sql(&name).and_then(|mut parser| parser.parse_data_type());
        let data_type = data_type.expect("the names of types are valid");
        *expr = Expr::Cast {
            kind: ast::CastKind::Cast,
            expr: Box::new(expr.clone()),
            data_type,
            array: false,
            format: None,
        };
    });
    statement
}

/// Its name in DataFusion's SQL, the type of its cells in the binary format, and its type in Arrow.
fn types_of(kind: &Type) -> (String, DataType, DataType) {
    use DataType::*;
    let micros = TimeUnit::Microsecond;
    let (name, sent, own) = match *kind {
        Type::BOOL => ("BOOLEAN", Int64, Boolean),
        // A client sends the narrowest type that fits, and DataFusion's arithmetic wraps round.
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => ("BIGINT", Int64, Int64),
        Type::FLOAT4 => ("REAL", Float64, Float32),
        Type::FLOAT8 => ("DOUBLE", Float64, Float64),
        Type::NUMERIC => ("DECIMAL(38, 10)", Utf8, Decimal128(38, 10)),
        Type::DATE => ("DATE", Int64, Date32),
        Type::TIME => ("TIME", Int64, Time64(micros)),
        Type::TIMESTAMP => ("TIMESTAMP(6)", Int64, Timestamp(micros, None)),
        Type::TIMESTAMPTZ => ("TIMESTAMPTZ(6)", Int64, Timestamp(micros, Some("UTC".into()))),
        Type::INTERVAL => ("INTERVAL", Utf8, Utf8),
        Type::BYTEA => ("BYTEA", Binary, Binary),
        _ => ("TEXT", Utf8, Utf8),
    };
    let Kind::Array(item) = kind.kind() else { return (name.into(), sent, own) };
    let (name, sent, own) = types_of(item);
    (format!("{name}[]"), DataType::new_list(sent, true), DataType::new_list(own, true))
}

pub fn value(kind: &Type, raw: Option<&[u8]>, is_binary: bool) -> Result<ScalarValue> {
    let invalid = |error| coded("22P02", format!("a parameter is no valid {}: {error}", kind.name()));
    let ((_, mut sent, mut data_type), format, bytes) =
        (types_of(kind), FormatOptions::default(), std::cell::OnceCell::new());
    let cell = match raw {
        None => Cell::Null,
        Some(raw) if is_binary => Cell::from_sql(kind, raw).map_err(invalid)?,
        Some(raw) if kind == &Type::BYTEA => {
            let decoded = Vec::<u8>::from_sql_text(kind, raw, &format).map_err(invalid)?;
            Cell::Bytes(bytes.get_or_init(|| decoded))
        }
        Some(raw) if matches!(sent, DataType::List(_)) => {
            sent = DataType::new_list(DataType::Utf8, true);
            let items = str::from_utf8(raw).ok().and_then(items_of);
            Cell::List(items.ok_or_else(|| invalid("write an array of one dimension, as in {a,b}".into()))?)
        }
        Some(raw) if kind == &Type::INTERVAL => Cell::Text(in_words(&String::from_utf8_lossy(raw)).into()),
        // Python writes a small decimal as `1E-7`, which Arrow does not read.
        Some(raw) if kind == &Type::NUMERIC && raw.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e')) => {
            let number = Decimal::from_scientific(&String::from_utf8_lossy(raw));
            Cell::Text(number.map_err(|error| invalid(error.to_string().into()))?.to_string().into())
        }
        Some(raw) => {
            sent = DataType::Utf8;
            let text = str::from_utf8(raw).map_err(|error| invalid(error.into()))?;
            // JDBC adds its zone to a date, and to a timestamp that has none.
            let end = text.rfind(['+', '-']).filter(|&at| at > 10 && matches!(*kind, Type::DATE | Type::TIMESTAMP));
            Cell::Text(text[..end.unwrap_or(text.len())].trim_end_matches(|own| end.is_some() && own == ' ').into())
        }
    };
    if let (&Type::NUMERIC, Cell::Text(text)) = (kind, &cell) {
        data_type = DataType::Decimal128(38, text.split_once('.').map_or(0, |own| own.1.len().min(38) as i8));
    }
    let mut cells = Cells::new(&sent);
    cells.push(&cell)?;
    ScalarValue::try_from_array(&cells.finish(&data_type)?, 0)
}

/// The items of an array's text. pgwire's reader would take `""` and `"NULL"` for NULL.
fn items_of(array: &str) -> Option<Vec<Cell<'static>>> {
    let inner = array.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut rest, mut items) = (inner.chars().peekable(), Vec::new());
    while rest.peek().is_some() {
        while rest.next_if(|own| own.is_whitespace()).is_some() {}
        let (is_quoted, mut text) = (rest.next_if_eq(&'"').is_some(), String::new());
        loop {
            match (rest.next(), is_quoted) {
                (Some('\\'), _) => text.push(rest.next()?),
                (Some('"'), true) => {
                    break rest.find(|own| !own.is_whitespace()).is_none_or(|own| own == ',').then_some(())?;
                }
                (Some(',') | None, false) => break text.truncate(text.trim_end().len()),
                (Some('{' | '}' | '"'), false) | (None, true) => return None,
                (Some(own), _) => text.push(own),
            }
        }
        items.push(if !is_quoted && text.eq_ignore_ascii_case("null") { Cell::Null } else { Cell::Text(text.into()) });
    }
    Some(items)
}

/// Arrow reads an interval's `1 hours 2 minutes 3 seconds`, but not its `1:02:03`.
fn in_words(interval: &str) -> String {
    let word = |word: &str| match word.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            let sign = if hours.starts_with('-') { "-" } else { "" };
            format!("{} hours {sign}{minutes} minutes {sign}{seconds} seconds", hours.trim_start_matches('+'))
        }
        _ => word.into(),
    };
    Vec::from_iter(interval.split(' ').map(word)).join(" ")
}
