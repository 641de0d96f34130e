//! A SQLite file.

mod columns;
mod replace;
mod values;
mod write;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast;
use rusqlite::{Connection, InterruptHandle, OpenFlags, params_from_iter};
use tokio_util::sync::CancellationToken;

use self::values::Stored;
use super::change::Change;
use super::table::Batches;
use super::{Column, Database, Listing, Name};
use crate::wire;

/// The only schema of a file.
const SCHEMA: &str = "main";
const TABLES: &str =
    r"SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";

#[derive(Debug)]
pub struct Sqlite(PathBuf);

/// The result of work that may fail in SQLite or in DataFusion.
type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Stops a connection's statement when its caller is dropped.
struct Interrupting(InterruptHandle);

impl Drop for Interrupting {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

impl Sqlite {
    pub fn new(path: &Path) -> Result<Self> {
        path.canonicalize().map(Self).map_err(|error| exec_datafusion_err!("cannot attach {}: {error}", path.display()))
    }

    /// Works on a connection and a thread of its own. The file is never created.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let failed = |error: Box<dyn std::error::Error + Send + Sync>| match error.downcast::<DataFusionError>() {
            Ok(ours) => *ours,
            Err(error) => exec_datafusion_err!("{}: {error}", self.0.display()),
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.0, flags).map_err(|error| failed(error.into()))?;
        let _interrupting = Interrupting(connection.get_interrupt_handle());
        let outcome = tokio::task::spawn_blocking(move || work(&mut connection)).await;
        outcome.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.map_err(failed)
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn list(&self) -> Result<Listing> {
        self.with(|connection| {
            let mut query = connection.prepare(TABLES)?;
            let tables = query.query_map([], |row| Ok(Name { schema: SCHEMA.into(), table: row.get(0)? }))?;
            let mut tables = tables.collect::<Result<Vec<_>, _>>()?;
            // A view may need a table or an extension that is gone.
            tables.retain(|name| connection.prepare(&format!("SELECT * FROM {}", name.sql())).is_ok());
            Ok(Listing { default_schema: Some(SCHEMA.into()), tables })
        })
        .await
    }

    async fn columns(&self, table: &Name) -> Result<Vec<Column>> {
        let table = table.clone();
        self.with(move |connection| columns::describe(connection, &table)).await
    }

    fn is_same_name(&self, left: &str, right: &str) -> bool {
        left.eq_ignore_ascii_case(right)
    }

    fn has_typed_literals(&self) -> bool {
        false
    }

    fn type_for_values(&self, data_type: &DataType) -> String {
        let name = match wire::plain_type(data_type) {
            DataType::Boolean => "BOOLEAN",
            DataType::Date32 => "DATE",
            DataType::Time64(_) => "TIME",
            DataType::Timestamp(_, None) => "TIMESTAMP",
            DataType::Timestamp(..) => "TIMESTAMPTZ",
            DataType::BinaryView => "BLOB",
            // A column of REAL would round a long whole number.
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
                return format!("NUMERIC({precision}, {scale})");
            }
            plain if plain.is_integer() => "INTEGER",
            plain if plain.is_floating() => "REAL",
            _ => "TEXT",
        };
        name.into()
    }

    /// SQLite takes any word for a type, but under these it would turn the text `007` into a number.
    fn translated_type(&self, declared: &ast::DataType) -> Option<String> {
        use ast::DataType::{Array, String, Struct};
        matches!(declared, Array(_) | String(_) | Struct(..)).then(|| "TEXT".into())
    }

    fn parameter(&self, number: usize, _: &DataType) -> String {
        format!("?{number}")
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, mut batches: Batches) -> Result<()> {
        let parameters = parameters.iter().map(|value| Stored::new(&value.to_array()?, false));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        self.with(move |connection| {
            let parameters = parameters.iter().map(|stored| stored.value(0)).collect::<Result<Vec<_>>>()?;
            let mut query = connection.prepare(&sql)?;
            let mut rows = query.query(params_from_iter(parameters))?;
            while let Some(row) = rows.next()? {
                if batches.push(|position| values::cell(row.get_ref_unwrap(position)))? {
                    futures::executor::block_on(batches.send())?;
                }
            }
            Ok(futures::executor::block_on(batches.send())?)
        })
        .await
    }

    async fn write(&self, change: Change) -> Result<u64> {
        let abandoned = CancellationToken::new();
        let _guard = abandoned.clone().drop_guard();
        self.with(move |connection| write::apply(connection, change, &abandoned)).await
    }
}
