//! Passes the literals of an `INSERT` to the database with all their digits.
//!
//! DataFusion reads `2.5` as a double, and casts each column of `VALUES` to a single type. So the literals of a
//! `VALUES` list bypass DataFusion, which computes only the other expressions.

use std::collections::HashSet;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DECIMAL256_MAX_PRECISION;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, SelectItem, SetExpr, UnaryOperator};

use crate::database::change::Value;
use crate::database::{Database, declared_type_sql};

/// Returns the rows of a query that is only a `VALUES` list.
pub fn values_list(query: &Query) -> Option<Vec<&[Expr]>> {
    let is_bare =
        query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
    match query.body.as_ref() {
        _ if !is_bare || !query.pipe_operators.is_empty() => None,
        SetExpr::Values(values) => Some(values.rows.iter().map(|row| &row.content[..]).collect()),
        SetExpr::Query(inner) => values_list(inner),
        _ => None,
    }
}

/// Returns the expressions of a `VALUES` list that DataFusion must compute, in row order.
pub fn computed_expressions(rows: &[&[Expr]], database: &dyn Database) -> Vec<Expr> {
    rows.iter().copied().flatten().filter(|expr| literal(expr, database).is_none()).cloned().collect()
}

/// Returns the values of a `VALUES` list. `computed` holds the results of its [`computed_expressions`].
pub fn values(rows: &[&[Expr]], computed: Vec<ArrayRef>, database: &dyn Database) -> Result<Vec<Vec<Value>>> {
    let mut computed = computed.into_iter().map(Value::Scalar);
    let mut value = |expr: &Expr| {
        literal(expr, database)
            .or_else(|| computed.next())
            .ok_or_else(|| internal_datafusion_err!("{expr} was not computed"))
    };
    rows.iter().map(|row| row.iter().map(&mut value).collect()).collect()
}

/// Returns the value of an expression that can bypass DataFusion.
fn literal(expr: &Expr, database: &dyn Database) -> Option<Value> {
    let typed = |value: &Expr, data_type: &ast::DataType| {
        let value = literal(value, database).filter(|_| database.has_typed_literals())?;
        Some(Value::Typed(Box::new(value), declared_type_sql(data_type, database)?))
    };
    let scalar = |value: ScalarValue| value.to_array().ok().map(Value::Scalar);
    match expr {
        Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") => {
            Some(Value::Default)
        }
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Null, .. }) => scalar(ScalarValue::Null),
        Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) => {
            scalar(text.as_str().into())
        }
        Expr::Cast {
            kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, expr, data_type, format: None, ..
        } => typed(expr, data_type),
        Expr::TypedString(text) => typed(&Expr::Value(text.value.clone()), &text.data_type),
        _ => number(expr).map(Value::Number),
    }
}

/// Returns the text of a numeric literal, with its sign.
fn number(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => Some(digits.replace('_', "")),
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => number(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            number(expr).map(|digits| digits.strip_prefix('-').map_or_else(|| format!("-{digits}"), String::from))
        }
        _ => None,
    }
}

/// Prepares the columns of the `SELECT` in an `INSERT`.
///
/// A column whose name may repeat gets an alias, because DataFusion refuses duplicate names. If `as_decimals` is set, a
/// literal that would be a double becomes an exact decimal.
pub fn prepare_selected(query: &mut Query, as_decimals: bool) {
    let select = match query.body.as_mut() {
        SetExpr::Select(select) => select,
        SetExpr::Query(inner) => return prepare_selected(inner, as_decimals),
        _ => return,
    };
    let mut seen = HashSet::new();
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && (matches!(expr, Expr::Cast { .. } | Expr::TypedString(_))
                || number(expr).is_some()
                || !seen.insert(expr.to_string()))
        {
            *item =
                SelectItem::ExprWithAlias { expr: expr.clone(), alias: format!("inserted_{position}").as_str().into() };
        }
        if let SelectItem::ExprWithAlias { expr, .. } = item
            && as_decimals
            && let Some(decimal) = number(expr).and_then(exact_decimal)
        {
            *expr = decimal;
        }
    }
}

/// Rewrites `2.5` as `CAST('2.5' AS DECIMAL(2, 1))`. Returns `None` for an integer, or if no decimal type fits.
fn exact_decimal(number: String) -> Option<Expr> {
    let precision = number.bytes().filter(u8::is_ascii_digit).count();
    if number.parse::<i64>().is_ok() || number.contains(['e', 'E']) || precision > DECIMAL256_MAX_PRECISION.into() {
        return None;
    }
    let scale = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some(Expr::Cast {
        kind: ast::CastKind::Cast,
        expr: Box::new(Expr::value(ast::Value::SingleQuotedString(number))),
        data_type: ast::DataType::Decimal(ast::ExactNumberInfo::PrecisionAndScale(precision as u64, scale as i64)),
        array: false,
        format: None,
    })
}
