//! Mends how DataFusion reads the columns and the values of an `INSERT`, an `UPDATE` or a `DELETE`.

use std::collections::BTreeSet;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, Field, Schema, SchemaRef};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, ExactNumberInfo, Expr, FromTable, Ident, ObjectName, ObjectNamePart, SetExpr, TableFactor,
    TableObject, Value, VisitMut,
};

use crate::parse::syntax_tree::visit_outside_subqueries;

/// Makes a name find its column as in a query, and keeps every digit of a number that goes into a decimal column.
pub async fn prepare(state: &SessionState, statement: &mut Statement) -> Result<()> {
    let Statement::Statement(statement) = statement else { return Ok(()) };
    match statement.as_mut() {
        ast::Statement::Update(update) => {
            let TableFactor::Table { name, .. } = &update.table.relation else { return Ok(()) };
            let Some(columns) = columns_of(state, name).await else { return Ok(()) };
            let mut assigned = BTreeSet::new();
            for assignment in &mut update.assignments {
                let AssignmentTarget::ColumnName(target) = &mut assignment.target else { continue };
                let Some(column) = find_column(&columns, target) else { continue };
                if !assigned.insert(column.name()) {
                    return plan_err!("the statement sets the column {} twice", column.name());
                }
                *target = Ident::with_quote('"', column.name()).into();
                keep_digits(&mut assignment.value, column);
                respell_columns(&mut assignment.value, &columns);
            }
            respell_columns(&mut update.selection, &columns);
        }
        ast::Statement::Delete(ast::Delete { from, selection, .. }) => {
            let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = from;
            if let Some(TableFactor::Table { name, .. }) = tables.first().map(|table| &table.relation)
                && let Some(columns) = columns_of(state, name).await
            {
                respell_columns(selection, &columns);
            }
        }
        ast::Statement::Insert(ast::Insert {
            table: TableObject::TableName(name), columns: listed, source, ..
        }) => {
            let Some(SetExpr::Values(values)) = source.as_mut().map(|query| query.body.as_mut()) else { return Ok(()) };
            let Some(columns) = columns_of(state, name).await else { return Ok(()) };
            let targets: Vec<Option<&Field>> = match listed.is_empty() {
                true => columns.fields().iter().map(|column| Some(column.as_ref())).collect(),
                false => listed.iter().map(|name| find_column(&columns, name)).collect(),
            };
            for (value, target) in values.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&targets)) {
                target.iter().for_each(|column| keep_digits(value, column));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Returns `None` if there is no such table, which planning then reports.
async fn columns_of(state: &SessionState, name: &ObjectName) -> Option<SchemaRef> {
    let normalizes = state.config_options().sql_parser.enable_ident_normalization;
    let table = object_name_to_table_reference(name.clone(), normalizes).ok()?;
    Some(state.schema_for_ref(table.clone()).ok()?.table(table.table()).await.ok()??.schema())
}

/// Returns the column that has a name, or else the only one whose name differs from it in case or outer spaces.
fn find_column<'a>(columns: &'a Schema, name: &ObjectName) -> Option<&'a Field> {
    let name = IdentNormalizer::new(true).normalize(name.0.last().and_then(ObjectNamePart::as_ident)?.clone());
    let similar = Vec::from_iter(columns.fields().iter().filter(|column| is_same_name(column.name(), &name)));
    columns.field_with_name(&name).ok().or(if let [only] = similar[..] { Some(only) } else { None })
}

/// Spells each name outside the subqueries as its column does.
fn respell_columns(syntax: &mut impl VisitMut, columns: &Schema) {
    visit_outside_subqueries(syntax, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(column) = find_column(columns, &name.clone().into())
        {
            *name = Ident::with_quote('"', column.name());
        }
    });
}

/// Rewrites the numbers in the arithmetic for a decimal column as decimals. DataFusion would read them as floats.
fn keep_digits(value: &mut Expr, column: &Field) {
    match value {
        _ if !column.data_type().is_decimal() => {}
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => keep_digits(inner, column),
        Expr::BinaryOp { left, right, .. } => [left, right].into_iter().for_each(|side| keep_digits(side, column)),
        Expr::Value(literal) => {
            let Value::Number(number, _) = &literal.value else { return };
            let Some((whole, fraction)) = number.split_once('.').filter(|_| !number.contains(['e', 'E'])) else {
                return;
            };
            let n_digits = whole.len() + fraction.len();
            if n_digits <= DECIMAL128_MAX_PRECISION.into() {
                let size = ExactNumberInfo::PrecisionAndScale(n_digits as u64, fraction.len() as i64);
                *value = Expr::Cast {
                    kind: ast::CastKind::Cast,
                    expr: Box::new(Expr::value(Value::SingleQuotedString(number.clone()))),
                    data_type: ast::DataType::Decimal(size),
                    array: false,
                    format: None,
                };
            }
        }
        _ => {}
    }
}
