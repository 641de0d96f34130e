//! Finds the types of the parameters `$1`, `$2`, ... of the extended protocol, and decodes their values.
//!
//! Each placeholder is wrapped in a cast to its type. A value is put only into the plan, never into the SQL.

use std::collections::HashMap;
use std::error::Error;
use std::ops::ControlFlow;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Value, ValueWithSpan, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use gbm_postgres_types::{Cell, ColumnBuilder, SqlState, sql_error, strict_cast};
use gbm_sql::SyntaxTree;
use pgwire::api::Type;
use pgwire::types::FromSqlText;
use pgwire::types::format::FormatOptions;
use rust_decimal::Decimal;
use tokio_postgres::types::{FromSql, Kind};

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;
/// The length of a date such as `2024-01-31`.
const DATE_LENGTH: usize = 10;

/// Returns a placeholder's index, which is 0 for `$1`. Returns `None` for any other expression.
fn placeholder_index(expr: &Expr) -> Option<usize> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr else { return None };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < MAX_PARAMETERS)
}

/// Visits each expression, inner ones first. It skips `PREPARE`, whose placeholders get their values from `EXECUTE`.
fn for_each_expression(statement: &mut Statement, visit: &mut impl FnMut(&mut Expr)) {
    if matches!(statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::Prepare { .. })) {
        return;
    }
    let _ = visit_expressions_mut(&mut SyntaxTree(statement), |expr| {
        visit(expr);
        ControlFlow::<()>::Continue(())
    });
}

/// Extends `types` to have an entry for every placeholder. An untyped placeholder after `ANY` or `ALL` becomes
/// `text[]`. One that is cast to `oid[]`, which DataFusion does not know, gets that type and loses the cast.
pub fn add_undeclared(statement: &mut Statement, types: &mut Vec<Option<Type>>) {
    for_each_expression(statement, &mut |expr| {
        if let Some(index) = placeholder_index(expr) {
            types.resize(types.len().max(index + 1), None);
        } else if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr
            && let Some(index) = placeholder_index(right)
        {
            types[index].get_or_insert(Type::TEXT_ARRAY);
        } else if let Expr::Cast { expr: placeholder, data_type, .. } = expr
            && let Some(index) = placeholder_index(placeholder)
            && data_type.to_string().eq_ignore_ascii_case("oid[]")
        {
            types[index].get_or_insert(Type::OID_ARRAY);
            *expr = placeholder.as_ref().clone();
        }
    });
}

/// Returns the type that a plan implies for each placeholder, by names such as `$1`.
pub fn infer_types(plan: &LogicalPlan) -> Result<HashMap<String, Option<DataType>>> {
    let mut types = plan.get_parameter_types()?;
    let mut record_cast = |expr: &logical_expr::Expr| {
        if let logical_expr::Expr::Cast(cast) = expr
            && let logical_expr::Expr::Placeholder(placeholder) = cast.expr.as_ref()
        {
            types.insert(placeholder.id.clone(), Some(cast.field.data_type().clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut record_cast)))?;
    Ok(types)
}

/// Wraps each placeholder of a known type in a cast. A decimal gets the scale of its value, if `values` has that value.
pub fn cast_placeholders(mut statement: Statement, types: &[Option<Type>], values: &[ScalarValue]) -> Statement {
    for_each_expression(&mut statement, &mut |expr| {
        let Some(index) = placeholder_index(expr) else { return };
        let name = match (values.get(index).map(ScalarValue::data_type), types.get(index)) {
            (Some(DataType::Decimal128(precision, scale)), _) => format!("DECIMAL({precision}, {scale})"),
            (_, Some(Some(pg_type))) => map_type(pg_type).sql_name,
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

/// How a parameter of one Postgres type is represented.
struct TypeMapping {
    /// The type's name in DataFusion's SQL.
    sql_name: String,
    /// The type of the [`Cell`] that the binary format decodes to.
    cell_type: DataType,
    /// The type of the value in the plan.
    data_type: DataType,
}

fn map_type(pg_type: &Type) -> TypeMapping {
    use DataType::*;
    if let Kind::Array(item) = pg_type.kind() {
        let item = map_type(item);
        return TypeMapping {
            sql_name: format!("{}[]", item.sql_name),
            cell_type: DataType::new_list(item.cell_type, true),
            data_type: DataType::new_list(item.data_type, true),
        };
    }
    let micros = TimeUnit::Microsecond;
    let (sql_name, cell_type, data_type) = match *pg_type {
        Type::BOOL => ("BOOLEAN", Int64, Boolean),
        // A client sends the narrowest type that fits, in which DataFusion's arithmetic would silently overflow.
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
    TypeMapping { sql_name: sql_name.into(), cell_type, data_type }
}

/// Decodes a parameter from the text or the binary format. `raw` is `None` for NULL.
pub fn decode(pg_type: &Type, raw: Option<&[u8]>, is_binary: bool) -> Result<ScalarValue> {
    let mut decoder = ValueDecoder::new(pg_type, is_binary);
    decoder.push(raw).map_err(|cause| {
        sql_error(SqlState::INVALID_TEXT_REPRESENTATION, format!("a parameter is no valid {}: {cause}", pg_type.name()))
    })?;
    let (value, mut data_type) = (decoder.finish()?, map_type(pg_type).data_type);
    if let (&Type::NUMERIC, Some(Some(text))) = (pg_type, ScalarValue::try_from_array(&value, 0)?.try_as_str()) {
        let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        data_type = DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale.min(DECIMAL128_MAX_PRECISION.into()) as i8);
    }
    ScalarValue::try_from_array(&strict_cast(&value, &data_type)?, 0)
}

/// Collects the values of one Postgres type that a client sends. Text that a cast can parse stays text.
pub struct ValueDecoder {
    pg_type: Type,
    is_binary: bool,
    builder: ColumnBuilder,
}

impl ValueDecoder {
    pub fn new(pg_type: &Type, is_binary: bool) -> Self {
        let cell_type = match map_type(pg_type).cell_type {
            cell_type if is_binary || pg_type == &Type::BYTEA => cell_type,
            DataType::List(_) => DataType::new_list(DataType::Utf8, true),
            _ => DataType::Utf8,
        };
        Self { pg_type: pg_type.clone(), is_binary, builder: ColumnBuilder::new(&cell_type) }
    }

    /// Adds a value, or with `None` a NULL.
    pub fn push(&mut self, raw: Option<&[u8]>) -> Result<(), Box<dyn Error + Send + Sync>> {
        let pg_type = &self.pg_type;
        let bytes;
        let cell = match raw {
            None => Cell::Null,
            Some(raw) if self.is_binary => Cell::from_sql(pg_type, raw)?,
            Some(raw) if pg_type == &Type::BYTEA => {
                bytes = Vec::<u8>::from_sql_text(pg_type, raw, &FormatOptions::default())?;
                Cell::Bytes(&bytes)
            }
            Some(raw) => text_cell(pg_type, str::from_utf8(raw).map_err(|_| "it is not UTF-8")?)?,
        };
        self.builder.push(&cell)?;
        Ok(())
    }

    /// Returns the values so far, and starts anew.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let values = self.builder.finish()?;
        // A date or a time in the binary format is a number, which means nothing without its type.
        let is_typed = self.is_binary && ![Type::NUMERIC, Type::NUMERIC_ARRAY].contains(&self.pg_type);
        if is_typed { strict_cast(&values, &map_type(&self.pg_type).data_type) } else { Ok(values) }
    }
}

fn text_cell<'a>(pg_type: &Type, text: &'a str) -> Result<Cell<'a>, Box<dyn Error + Send + Sync>> {
    Ok(match *pg_type {
        _ if matches!(pg_type.kind(), Kind::Array(_)) => {
            Cell::List(parse_array(text).ok_or("write an array of one dimension, as in {a,b}")?)
        }
        Type::INTERVAL => Cell::Text(spell_out_time(text).into()),
        // Python writes a small decimal as `1E-7`, which Arrow cannot parse.
        Type::NUMERIC if text.contains(['e', 'E']) => {
            Cell::Text(Decimal::from_scientific(text).map_err(|cause| cause.to_string())?.to_string().into())
        }
        Type::DATE | Type::TIMESTAMP => Cell::Text(strip_offset(text).into()),
        _ => Cell::Text(text.into()),
    })
}

/// Removes the UTC offset that JDBC appends to a date, or to a timestamp without a time zone.
fn strip_offset(text: &str) -> &str {
    match text.rfind(['+', '-']) {
        Some(sign) if sign > DATE_LENGTH => text[..sign].trim_end_matches(' '),
        _ => text,
    }
}

/// Parses the items of an array such as `{a,"b c",NULL}`. pgwire's parser would read `""` and `"NULL"` as NULL.
fn parse_array(array: &str) -> Option<Vec<Cell<'static>>> {
    let inner = array.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut rest, mut items) = (inner.chars().peekable(), Vec::new());
    while rest.peek().is_some() {
        while rest.next_if(|character| character.is_whitespace()).is_some() {}
        let (is_quoted, mut text) = (rest.next_if_eq(&'"').is_some(), String::new());
        loop {
            match (rest.next(), is_quoted) {
                (Some('\\'), _) => text.push(rest.next()?),
                (Some('"'), true) => {
                    // Only a comma or the end may follow the closing quote.
                    match rest.find(|character| !character.is_whitespace()) {
                        None | Some(',') => break,
                        Some(_) => return None,
                    }
                }
                (Some(',') | None, false) => break text.truncate(text.trim_end().len()),
                (Some('{' | '}' | '"'), false) | (None, true) => return None,
                (Some(character), _) => text.push(character),
            }
        }
        items.push(if !is_quoted && text.eq_ignore_ascii_case("null") { Cell::Null } else { Cell::Text(text.into()) });
    }
    Some(items)
}

/// Rewrites an interval's `1:02:03` as `1 hours 02 minutes 03 seconds`, which Arrow can parse.
fn spell_out_time(interval: &str) -> String {
    let word = |word: &str| match word.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => {
            let sign = if hours.starts_with('-') { "-" } else { "" };
            format!("{} hours {sign}{minutes} minutes {sign}{seconds} seconds", hours.trim_start_matches('+'))
        }
        _ => word.into(),
    };
    Vec::from_iter(interval.split(' ').map(word)).join(" ")
}
