//! The interface that SQLite and Postgres implement, and the types that both use.

pub mod batches;
pub mod change;
pub mod column;
pub mod digits;
pub mod names;
pub mod replace;
pub mod spool;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast;

use self::batches::BatchSender;
use self::change::Change;
use self::column::Column;
use self::names::TableName;

/// The operations that differ between kinds of database.
#[async_trait]
pub trait Database: Debug + Send + Sync {
    async fn list_tables(&self) -> Result<Listing>;

    async fn columns(&self, table: &TableName) -> Result<Vec<Column>>;

    /// Returns whether the database treats two identifiers as the same.
    fn is_same_name(&self, left: &str, right: &str) -> bool;

    /// Returns whether the database's SQL has literals of every type: `2.5` is a decimal, `'2024-01-31'::date` a date.
    fn has_typed_literals(&self) -> bool;

    /// Returns the SQL type for a new column that holds values of an Arrow type.
    fn type_for_values(&self, data_type: &DataType) -> String;

    /// Returns the database's name for a type that only DataFusion knows, or `None` if the type needs no translation.
    fn translate_type(&self, declared: &ast::DataType) -> Option<String>;

    /// Returns the placeholder for a query's parameter. The first parameter has the number 1.
    fn placeholder(&self, number: usize, data_type: &DataType) -> String;

    /// Runs a query, and passes every row to `batches`.
    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, batches: BatchSender) -> Result<()>;

    /// Begins a transaction, and returns the database as that transaction sees it. Dropping the result rolls it back.
    async fn begin(&self) -> Result<Arc<dyn Database>>;

    /// Returns whether this came from [`Self::begin`]. All its work then shares one connection.
    fn is_in_transaction(&self) -> bool;

    /// Applies a change within the transaction, and returns the number of rows written.
    async fn write(&self, change: Change) -> Result<u64>;

    /// Runs a statement about a savepoint within the transaction.
    async fn execute(&self, sql: &str) -> Result<()>;

    async fn commit(&self) -> Result<()>;
}

/// A database's tables and views.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The schema that `database.table` refers to. Postgres has none if no schema in its `search_path` exists.
    pub default_schema: Option<String>,
    pub tables: Vec<TableName>,
}

/// Returns the database's SQL for a type that a statement declares, or `None` if that text is not safe to send.
pub fn declared_type_sql(declared: &ast::DataType, database: &dyn Database) -> Option<String> {
    let sql = database.translate_type(declared).unwrap_or_else(|| declared.to_string());
    // The parser accepts any quoted text as a type's argument and prints it unquoted, which would allow SQL injection.
    let has_safe_characters =
        sql.chars().all(|character| character.is_alphanumeric() || " _.,()[]\"".contains(character));
    let has_few_brackets = sql.matches(['(', ')']).count() <= 2;
    let has_paired_quotes = sql.matches('"').count().is_multiple_of(2);
    (has_safe_characters && has_few_brackets && has_paired_quotes).then_some(sql)
}
