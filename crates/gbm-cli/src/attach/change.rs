//! What one transaction does to one table of an attached database.

use std::fs::File;
use std::io::BufReader;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::ipc::reader::StreamReader;

use super::{Name, comma_separated, quoted};

pub struct Change {
    pub table: Name,
    pub action: Action,
    /// The session's time zone, if one is set. Times that have no zone are in it.
    pub time_zone: Option<String>,
}

pub enum Action {
    /// `rows` is `None` without `AS`.
    Create {
        definition: Definition,
        replaces: bool,
        rows: Option<Spool>,
    },
    /// With no `columns`, values go to the table's columns in their order.
    Insert {
        columns: Vec<String>,
        rows: Rows,
    },
    Drop,
}

/// The columns of a new table.
pub struct Definition {
    pub columns: Vec<NewColumn>,
    /// Whether the statement spells the columns out. Otherwise they follow from its query.
    pub is_declared: bool,
}

pub struct NewColumn {
    pub name: String,
    pub sql_type: String,
    pub is_not_null: bool,
}

impl Definition {
    pub fn create_sql(&self, table: &Name) -> String {
        let column = |column: &NewColumn| {
            let constraint = if column.is_not_null { " NOT NULL" } else { "" };
            format!("{} {}{constraint}", quoted(&column.name), column.sql_type)
        };
        format!("CREATE TABLE {} ({})", table.sql(), comma_separated(self.columns.iter().map(column)))
    }
}

/// A query's result, in a temporary file.
pub type Spool = Box<StreamReader<BufReader<File>>>;

pub enum Rows {
    Query(Spool),
    /// A `VALUES` list, in which each value has a type of its own. `DEFAULT VALUES` is one empty row.
    Values(Vec<Vec<Value>>),
}

pub enum Value {
    Default,
    /// A literal as it is written, so that the database reads every digit.
    Number(String),
    /// A literal, and the SQL type that it is cast to.
    Typed(Box<Value>, String),
    /// An array of one value.
    Scalar(ArrayRef),
}

/// A table and some of its columns, as `INSERT` and `COPY` name them.
pub fn target_sql(table: &Name, columns: &[String]) -> String {
    match columns {
        [] => table.sql(),
        _ => format!("{} ({})", table.sql(), comma_separated(columns.iter().map(|name| quoted(name)))),
    }
}
