//! `ATTACH`: the tables of SQLite and Postgres databases, as schemas of the session.
//!
//! Reading goes through [`catalog`] and [`table`]. A write is planned by [`plan`] and run by [`Write`], which hands a
//! [`Change`] to the database. Values reach the database in their own types, and it converts them to its columns'.

mod catalog;
mod change;
mod digits;
mod enums;
mod filters;
mod literals;
mod postgres;
mod replace;
mod sqlite;
mod statement;
mod table;
mod write;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast;

pub use self::catalog::{Attached, Catalog, Schema};
use self::change::Change;
pub use self::postgres::wait_for_cancel_requests;
pub use self::statement::plan;
use self::table::Batches;
pub use self::write::Write;
use crate::cells::strict_cast;

/// How many of a table's rows are read to see whether a column of numbers needs a wider type than it declares.
const SAMPLED_ROWS: usize = 1_000;

/// What differs between kinds of database.
#[async_trait]
trait Database: Debug + Send + Sync {
    async fn list(&self) -> Result<Listing>;

    async fn columns(&self, table: &Name) -> Result<Vec<Column>>;

    /// Whether the database itself takes two names of tables for the same.
    fn is_same_name(&self, left: &str, right: &str) -> bool;

    /// Whether the database's SQL has literals of every type: `2.5` is a decimal, and `'2024-01-31'::date` a date.
    fn has_typed_literals(&self) -> bool;

    /// The SQL type of a new column that is to hold these values.
    fn type_for_values(&self, data_type: &DataType) -> String;

    /// The database's name for a type that only DataFusion knows. `None` means that the type is sent as it is written.
    fn translated_type(&self, declared: &ast::DataType) -> Option<String>;

    /// The SQL for a query's parameter. They count from 1.
    fn parameter(&self, number: usize, data_type: &DataType) -> String;

    /// Gives every row of a query to `batches`, or fails.
    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, batches: Batches) -> Result<()>;

    /// Returns the number of rows written. It makes all of a change or, if it fails or is dropped, none of it.
    async fn write(&self, change: Change) -> Result<u64>;
}

/// The SQL for a type that a statement names. `None` if it is not safe to send.
fn declared_type_sql(declared: &ast::DataType, database: &dyn Database) -> Option<String> {
    let sql = database.translated_type(declared).unwrap_or_else(|| declared.to_string());
    // The parser takes any quoted text for a type's argument, and prints it without its quotes.
    let is_plain = sql.chars().all(|character| character.is_alphanumeric() || " _.,()[]\"".contains(character));
    (is_plain && sql.matches(['(', ')']).count() <= 2 && sql.matches('"').count().is_multiple_of(2)).then_some(sql)
}

/// A database's tables and views.
#[derive(Clone, Debug, Default)]
struct Listing {
    /// The schema that a name of two parts is in. Postgres has none if no schema of its `search_path` exists.
    default_schema: Option<String>,
    tables: Vec<Name>,
}

/// A table and its schema, as the database spells them.
#[derive(Clone, Debug, PartialEq)]
struct Name {
    schema: String,
    table: String,
}

impl Name {
    fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn comma_separated(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

/// How one column of a table is read.
#[derive(Clone, Debug)]
struct Column {
    name: String,
    /// The SQL that selects it.
    sql: String,
    /// The type in which its values arrive.
    sent_type: DataType,
    /// The type that queries see.
    data_type: DataType,
    /// Takes values from `sent_type` to `data_type`, and fails on one that does not fit.
    convert: fn(&dyn Array, &DataType) -> Result<ArrayRef>,
    /// The SQL to compare it by, if the database orders its values as DataFusion does.
    compared: Option<String>,
    /// An enum's labels, in their order.
    labels: Option<Arc<[String]>>,
}

impl Column {
    /// A column that is converted by a cast, and whose filters stay with DataFusion.
    fn new(name: &str, sql: String, sent_type: DataType, data_type: DataType) -> Self {
        Self { name: name.into(), sql, sent_type, data_type, convert: strict_cast, compared: None, labels: None }
    }
}
