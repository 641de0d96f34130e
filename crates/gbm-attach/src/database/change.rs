//! Describes what one statement does to one table of an attached database.

use std::fs::File;
use std::io::BufReader;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::ipc::reader::StreamReader;

use super::names::{TableName, comma_separated, quoted};

pub struct Change {
    pub table: TableName,
    pub action: Action,
    /// The session's time zone, if it has one. Timestamps without a zone are interpreted in it.
    pub time_zone: Option<String>,
}

pub enum Action {
    Create {
        definition: Definition,
        /// Whether a table of this name exists, and is to be replaced.
        replaces: bool,
        /// The rows of `AS SELECT`, if the statement has that clause.
        rows: Option<SpooledRows>,
    },
    /// If `columns` is empty, the values go to the table's columns in order.
    Insert {
        columns: Vec<String>,
        rows: Rows,
    },
    Drop,
}

/// The columns of a new table.
pub struct Definition {
    pub columns: Vec<NewColumn>,
    /// Whether the statement declares the columns. Otherwise they are those of its query.
    pub is_declared: bool,
}

pub struct NewColumn {
    pub name: String,
    pub sql_type: String,
    pub is_not_null: bool,
}

impl Definition {
    pub fn create_sql(&self, table: &TableName) -> String {
        let column = |column: &NewColumn| {
            let constraint = if column.is_not_null { " NOT NULL" } else { "" };
            format!("{} {}{constraint}", quoted(&column.name), column.sql_type)
        };
        format!("CREATE TABLE {} ({})", table.sql(), comma_separated(self.columns.iter().map(column)))
    }
}

/// A query's complete result, which is read from a temporary file.
pub type SpooledRows = Box<StreamReader<BufReader<File>>>;

pub enum Rows {
    Query(SpooledRows),
    /// A `VALUES` list, in which each value has its own type. `DEFAULT VALUES` is one empty row.
    Values(Vec<Vec<Value>>),
}

pub enum Value {
    Default,
    /// A numeric literal as it was written, so that the database gets every digit.
    Number(String),
    /// A literal, and the SQL type that it is cast to.
    Typed(Box<Value>, String),
    /// Any other value, as an array of length one.
    Scalar(ArrayRef),
}

/// Returns the target of an `INSERT` or a `COPY`, as in `"schema"."table" ("a", "b")`.
pub fn target_sql(table: &TableName, columns: &[String]) -> String {
    match columns {
        [] => table.sql(),
        _ => format!("{} ({})", table.sql(), comma_separated(columns.iter().map(|name| quoted(name)))),
    }
}
