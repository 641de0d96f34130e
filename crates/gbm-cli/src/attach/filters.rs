//! Writes plain filters as a database's SQL. Each keeps at least the rows that DataFusion would keep.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::{Column, Database};

/// SQLite limits the depth of an expression, and both databases the number of parameters.
const MAX_PARAMETERS: usize = 500;

pub struct Conditions<'a> {
    database: &'a dyn Database,
    columns: &'a [Column],
    /// The values that the SQL refers to. None is ever written into it.
    pub parameters: Vec<ScalarValue>,
}

impl<'a> Conditions<'a> {
    pub fn new(database: &'a dyn Database, columns: &'a [Column]) -> Self {
        Self { database, columns, parameters: Vec::new() }
    }

    /// `None` for a filter that is not plain.
    pub fn sql(&mut self, filter: &Expr) -> Option<String> {
        let known = self.parameters.len();
        let sql = self.condition(filter);
        self.parameters.truncate(if sql.is_some() { usize::MAX } else { known });
        sql
    }

    fn condition(&mut self, filter: &Expr) -> Option<String> {
        Some(match filter {
            Expr::IsNull(inner) => format!("{} IS NULL", self.column(inner)?.sql),
            Expr::IsNotNull(inner) => format!("{} IS NOT NULL", self.column(inner)?.sql),
            Expr::Column(_) => self.column(filter)?.compared.clone()?,
            Expr::Not(inner) => format!("NOT {}", self.column(inner)?.compared.as_ref()?),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                format!("({} {op} {})", self.condition(left)?, self.condition(right)?)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let column = self.column(left)?;
                format!(
                    "{} {} {}",
                    column.compared.as_ref()?,
                    loosened(*op, &column.data_type)?,
                    self.value(right, column)?
                )
            }
            Expr::InList(InList { expr, list, negated: false }) => {
                let column = self.column(expr)?;
                let values = list.iter().map(|item| self.value(item, column)).collect::<Option<Vec<_>>>()?;
                format!("{} IN ({})", column.compared.as_ref()?, values.join(", "))
            }
            _ => return None,
        })
    }

    fn column(&self, expr: &Expr) -> Option<&'a Column> {
        let name = &expr.try_as_col()?.name;
        self.columns.iter().find(|column| &column.name == name)
    }

    fn value(&mut self, expr: &Expr, column: &Column) -> Option<String> {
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
        let is_plain = match value {
            ScalarValue::Float64(number) => number.is_some_and(f64::is_finite),
            // Infinity is read as a date in the first year or the last.
            _ if column.data_type.is_temporal() => ("0002".."9999").contains(&text.as_str()),
            _ => !text.contains('\0'),
        };
        (is_plain && self.parameters.len() < MAX_PARAMETERS).then(|| {
            self.parameters.push(value);
            self.database.parameter(self.parameters.len(), &column.data_type)
        })
    }
}

/// Collations order text in their own ways, and a database takes -0.0 for 0.0.
fn loosened(op: Operator, data_type: &DataType) -> Option<Operator> {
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
