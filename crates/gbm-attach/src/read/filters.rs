//! Translates simple filters to a database's SQL. The SQL keeps every row that the filter keeps, and may keep more.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::database::Database;
use crate::database::column::Column;

/// The limit on values in one query. Both databases limit parameters, and SQLite also the depth of an expression.
const MAX_PARAMETERS: usize = 500;

pub struct FilterTranslator<'a> {
    database: &'a dyn Database,
    columns: &'a [Column],
    /// The values for the placeholders in the SQL. A value is never written into the SQL itself.
    pub parameters: Vec<ScalarValue>,
}

impl<'a> FilterTranslator<'a> {
    pub fn new(database: &'a dyn Database, columns: &'a [Column]) -> Self {
        Self { database, columns, parameters: Vec::new() }
    }

    /// Returns a filter as SQL and adds its parameters, or returns `None` if the filter cannot be translated.
    pub fn translate(&mut self, filter: &Expr) -> Option<String> {
        let n_parameters = self.parameters.len();
        let sql = self.condition(filter);
        if sql.is_none() {
            self.parameters.truncate(n_parameters);
        }
        sql
    }

    fn condition(&mut self, filter: &Expr) -> Option<String> {
        Some(match filter {
            Expr::IsNull(inner) => format!("{} IS NULL", self.column(inner)?.sql),
            Expr::IsNotNull(inner) => format!("{} IS NOT NULL", self.column(inner)?.sql),
            Expr::Column(_) => self.column(filter)?.filter_sql.clone()?,
            Expr::Not(inner) => format!("NOT {}", self.column(inner)?.filter_sql.as_ref()?),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                format!("({} {op} {})", self.condition(left)?, self.condition(right)?)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let column = self.column(left)?;
                let operator = database_operator(*op, &column.data_type)?;
                format!("{} {operator} {}", column.filter_sql.as_ref()?, self.bind(right, column)?)
            }
            Expr::InList(InList { expr, list, negated: false }) => {
                let column = self.column(expr)?;
                let values = list.iter().map(|item| self.bind(item, column)).collect::<Option<Vec<_>>>()?;
                format!("{} IN ({})", column.filter_sql.as_ref()?, values.join(", "))
            }
            _ => return None,
        })
    }

    fn column(&self, expr: &Expr) -> Option<&'a Column> {
        let name = &expr.try_as_col()?.name;
        self.columns.iter().find(|column| &column.name == name)
    }

    /// Adds a literal to the parameters, and returns its placeholder. Returns `None` if the database may compare the
    /// value differently from DataFusion.
    fn bind(&mut self, expr: &Expr, column: &Column) -> Option<String> {
        let literal = expr.as_literal()?;
        let mut value = match (literal.data_type(), &column.data_type) {
            // An instant is the same whichever zone it is shown in.
            (DataType::Timestamp(unit, Some(_)), DataType::Timestamp(column_unit, Some(_))) if unit == *column_unit => {
                literal.cast_to(&column.data_type).ok()?
            }
            (literal_type, column_type) if literal_type == *column_type => literal.clone(),
            _ => return None,
        };
        if column.data_type.is_floating() {
            value = value.cast_to(&DataType::Float64).ok()?;
        }
        let text = value.cast_to(&DataType::Utf8).ok()?.try_as_str()??.to_owned();
        let is_comparable = match value {
            ScalarValue::Float64(number) => number.is_some_and(f64::is_finite),
            // An infinite date is read as a date in the year 1 or 9999, so only the years between compare alike.
            _ if column.data_type.is_temporal() => ("0002".."9999").contains(&text.as_str()),
            _ => !text.contains('\0'),
        };
        (is_comparable && self.parameters.len() < MAX_PARAMETERS).then(|| {
            self.parameters.push(value);
            self.database.placeholder(self.parameters.len(), &column.data_type)
        })
    }
}

/// Returns an operator that keeps at least the same rows in the database, if there is one.
///
/// Text can be tested only for equality, because collations order it differently. A strict comparison of floats becomes
/// inclusive, because a database treats -0.0 as equal to 0.0.
fn database_operator(op: Operator, data_type: &DataType) -> Option<Operator> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match op {
        Eq => Some(Eq),
        _ if data_type == &DataType::Utf8 => None,
        Lt | LtEq if data_type.is_floating() => Some(LtEq),
        Gt | GtEq if data_type.is_floating() => Some(GtEq),
        NotEq | Lt | LtEq | Gt | GtEq if !data_type.is_floating() => Some(op),
        _ => None,
    }
}
