//! Implements [`Database`] for a SQLite file.

mod columns;
mod connection;
mod replace;
mod values;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast;
use gbm_postgres_types::canonical_type;
use rusqlite::{Connection, params_from_iter};
use tokio_util::sync::CancellationToken;

use self::connection::{OpenFile, SCHEMA, SqliteResult};
use self::values::BindableColumn;
use crate::database::batches::BatchSender;
use crate::database::change::Change;
use crate::database::column::Column;
use crate::database::names::TableName;
use crate::database::{Database, Listing};

const TABLES: &str =
    r"SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";

#[derive(Debug)]
pub struct Sqlite {
    pub path: PathBuf,
    /// The connection of a transaction. Otherwise each piece of work opens the file anew.
    transaction: Option<OpenFile>,
}

impl Sqlite {
    pub fn from_path(path: &Path) -> Result<Self> {
        let path =
            path.canonicalize().map_err(|error| exec_datafusion_err!("cannot attach {}: {error}", path.display()))?;
        Ok(Self { path, transaction: None })
    }

    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        match &self.transaction {
            Some(file) => file.run(work).await,
            None => OpenFile::open(&self.path)?.run(work).await,
        }
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn list_tables(&self) -> Result<Listing> {
        self.with_connection(|connection| {
            let mut query = connection.prepare(TABLES)?;
            let tables = query.query_map([], |row| Ok(TableName { schema: SCHEMA.into(), table: row.get(0)? }))?;
            let mut tables = tables.collect::<Result<Vec<_>, _>>()?;
            // A view cannot be queried if it needs a table or an extension that is missing.
            tables.retain(|name| connection.prepare(&format!("SELECT * FROM {}", name.sql())).is_ok());
            Ok(Listing { default_schema: Some(SCHEMA.into()), tables })
        })
        .await
    }

    async fn columns(&self, table: &TableName) -> Result<Vec<Column>> {
        let table = table.clone();
        self.with_connection(move |connection| columns::describe(connection, &table)).await
    }

    fn is_same_name(&self, left: &str, right: &str) -> bool {
        left.eq_ignore_ascii_case(right)
    }

    fn has_typed_literals(&self) -> bool {
        false
    }

    fn type_for_values(&self, data_type: &DataType) -> String {
        let name = match canonical_type(data_type) {
            DataType::Boolean => "BOOLEAN",
            DataType::Date32 => "DATE",
            DataType::Time64(_) => "TIME",
            DataType::Timestamp(_, None) => "TIMESTAMP",
            DataType::Timestamp(..) => "TIMESTAMPTZ",
            DataType::BinaryView => "BLOB",
            // A REAL column would round a long integer.
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
                return format!("NUMERIC({precision}, {scale})");
            }
            canonical if canonical.is_integer() => "INTEGER",
            canonical if canonical.is_floating() => "REAL",
            _ => "TEXT",
        };
        name.into()
    }

    /// SQLite accepts any word as a type, but it gives these types numeric affinity, which would turn `007` into 7.
    fn translate_type(&self, declared: &ast::DataType) -> Option<String> {
        use ast::DataType::{Array, String, Struct};
        matches!(declared, Array(_) | String(_) | Struct(..)).then(|| "TEXT".into())
    }

    fn placeholder(&self, number: usize, _: &DataType) -> String {
        format!("?{number}")
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, mut batches: BatchSender) -> Result<()> {
        let parameters = parameters.iter().map(|value| BindableColumn::convert(&value.to_array()?, false));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        self.with_connection(move |connection| {
            let parameters = parameters.iter().map(|column| column.value(0)).collect::<Result<Vec<_>>>()?;
            let mut query = connection.prepare(&sql)?;
            let mut rows = query.query(params_from_iter(parameters))?;
            while let Some(row) = rows.next()? {
                let is_full = batches.push(|position| values::to_cell(row.get_ref_unwrap(position)))?;
                if is_full {
                    futures::executor::block_on(batches.send())?;
                }
            }
            Ok(futures::executor::block_on(batches.send())?)
        })
        .await
    }

    async fn begin(&self) -> Result<Arc<dyn Database>> {
        let begun = Self { path: self.path.clone(), transaction: Some(OpenFile::open(&self.path)?) };
        // Rows are inserted one at a time, and a row may have a foreign key to a later one.
        begun.execute("BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = true").await?;
        Ok(Arc::new(begun))
    }

    fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        self.with_connection(move |connection| Ok(connection.execute_batch(&sql)?)).await
    }

    async fn commit(&self) -> Result<()> {
        self.execute("COMMIT").await
    }

    async fn write(&self, change: Change) -> Result<u64> {
        // If this future is dropped, the guard tells the thread to stop.
        let cancellation = CancellationToken::new();
        let _guard = cancellation.clone().drop_guard();
        self.with_connection(move |connection| write::apply(connection, change, &cancellation)).await
    }
}
