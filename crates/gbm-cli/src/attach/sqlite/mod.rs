//! A SQLite file. Any of its columns may hold any value, so types come from the declarations where there are some.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, InterruptHandle, OpenFlags, OptionalExtension, TransactionBehavior, params_from_iter};
use tokio_util::sync::CancellationToken;

use super::table::Batches;
use super::write::Change;
use super::{Column, Database, Name, quoted};
use crate::cells::{Cell, strict_cast};
use crate::wire;

#[derive(Debug)]
pub struct Sqlite(PathBuf);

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
    async fn tables(&self) -> Result<Vec<Name>> {
        self.with(|connection| {
            let sql = r"SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";
            let mut query = connection.prepare(sql)?;
            let names = query.query_map([], |row| Ok(Name { schema: None, table: row.get(0)? }))?;
            let mut names = names.collect::<Result<Vec<_>, _>>()?;
            // A view may need a table or an extension that is gone.
            names.retain(|name| connection.prepare(&format!("SELECT * FROM {}", name.sql())).is_ok());
            Ok(names)
        })
        .await
    }

    async fn columns(&self, table: &Name) -> Result<Vec<Column>> {
        let table = table.clone();
        self.with(move |connection| {
            let mut query =
                connection.prepare("SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden != 1")?;
            let declared = query.query_map([&table.table], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
            declared
                .map(|own| own.map_err(Into::into).and_then(|own| column(connection, &table, own.0, &own.1)))
                .collect()
        })
        .await
    }

    fn parameter(&self, number: usize, _: &DataType) -> String {
        format!("?{number}")
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, mut batches: Batches) -> Result<()> {
        let parameters = parameters.iter().map(|value| stored(&value.to_array()?)).collect::<Result<Vec<_>>>()?;
        self.with(move |connection| {
            let mut query = connection.prepare(&sql)?;
            let mut rows = query.query(params_from_iter(parameters.iter().map(|own| value(own, 0))))?;
            while let Some(row) = rows.next()? {
                if batches.push(|place, _| cell(row.get_ref_unwrap(place)))? {
                    futures::executor::block_on(batches.send())?;
                }
            }
            Ok(futures::executor::block_on(batches.send())?)
        })
        .await
    }

    async fn write(&self, mut change: Change) -> Result<()> {
        let dropped = CancellationToken::new();
        let _guard = dropped.clone().drop_guard();
        self.with(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(&change.definitions(type_name))?;
            let sql = format!("INSERT INTO {} VALUES ({})", change.target(), vec!["?"; change.fields.len()].join(", "));
            for batch in change.rows.by_ref().take_while(|_| !dropped.is_cancelled()) {
                let (batch, mut insert) = (batch?, transaction.prepare_cached(&sql)?);
                let columns = batch.columns().iter().map(stored).collect::<Result<Vec<_>>>()?;
                for row in 0..batch.num_rows() {
                    insert.execute(params_from_iter(columns.iter().map(|column| value(column, row))))?;
                }
            }
            Ok(if dropped.is_cancelled() { transaction.rollback() } else { transaction.commit() }?)
        })
        .await
    }
}

/// The first words of a type follow SQLite's rules of affinity. Dates and times are text in the ISO format.
fn column(connection: &Connection, table: &Name, name: String, declared: &str) -> Outcome<Column> {
    use DataType::{Binary, Boolean, Date32, Float64, Int64, Time64, Timestamp, Utf8};
    let (has, plain) = (|words: &[&str]| words.iter().any(|word| declared.contains(word)), quoted(&name));
    // An import of CSV leaves empty text for what is missing.
    let filled = format!("nullif({plain}, '')");
    let values = format!("FROM {} WHERE {filled} IS NOT NULL", table.sql());
    let first = |condition: String, otherwise: bool| {
        let found = connection.query_row(&format!("SELECT {condition} {values}"), [], |row| row.get(0));
        found.optional().map(|found| found.unwrap_or(otherwise))
    };
    let is_text = || first(format!("typeof({plain}) = 'text'"), true);
    let has_time = || first(format!("length({plain}) > length('2024-01-31')"), false);
    let (sent_type, data_type, is_compared) = match () {
        _ if has(&["INT"]) && !has(&["INTERVAL", "POINT"]) => (Int64, Int64, true),
        _ if has(&["CHAR", "CLOB", "TEXT"]) => (Utf8, Utf8, true),
        _ if has(&["BLOB"]) => (Binary, Binary, false),
        _ if has(&["REAL", "FLOA", "DOUB", "NUMERIC", "DECIMAL"]) => (Float64, Float64, true),
        _ if has(&["BOOL"]) => (Utf8, Boolean, false),
        _ if (has(&["DATETIME", "TIMESTAMP"]) || (has(&["DATE"]) && has_time()?)) && is_text()? => {
            (Utf8, Timestamp(TimeUnit::Microsecond, has(&["TZ", "WITH TIME"]).then(|| "UTC".into())), false)
        }
        _ if has(&["DATE"]) && is_text()? => (Utf8, Date32, false),
        _ if has(&["TIME"]) && is_text()? => (Utf8, Time64(TimeUnit::Microsecond), false),
        _ => {
            let widest = format!(
                "min(CASE typeof({plain}) WHEN 'blob' THEN 0 WHEN 'text' THEN 1 WHEN 'real' THEN 2 ELSE 3 END)"
            );
            let widest: Option<u8> =
                connection.query_row(&format!("SELECT {widest} {values}"), [], |row| row.get(0))?;
            let found = [Binary, Utf8, Float64, Int64][usize::from(widest.unwrap_or(1))].clone();
            (found.clone(), found.clone(), found.is_numeric())
        }
    };
    let sql = if matches!(data_type, Utf8 | Binary) { plain.clone() } else { filled };
    Ok(Column { name, sql, sent_type, data_type, compared: is_compared.then_some(plain) })
}

fn cell(value: ValueRef<'_>) -> Result<Cell<'_>> {
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Float(number),
        ValueRef::Text(text) => {
            Cell::Text(str::from_utf8(text).map_err(|error| exec_datafusion_err!("{error}"))?.into())
        }
        ValueRef::Blob(bytes) => Cell::Bytes(bytes),
    })
}

fn type_name(data_type: &DataType) -> String {
    let name = match wire::plain_type(data_type) {
        DataType::Boolean => "BOOLEAN",
        DataType::Date32 => "DATE",
        DataType::Time64(_) => "TIME",
        DataType::Timestamp(_, None) => "TIMESTAMP",
        DataType::Timestamp(..) => "TIMESTAMPTZ",
        DataType::BinaryView => "BLOB",
        own if own.is_integer() => "INTEGER",
        own if own.is_numeric() => "REAL",
        _ => "TEXT",
    };
    name.into()
}

/// The values in one of SQLite's four types.
fn stored(column: &ArrayRef) -> Result<ArrayRef> {
    match type_name(column.data_type()).as_str() {
        _ if column.data_type().is_nested() => wire::json(column),
        "INTEGER" | "BOOLEAN" => strict_cast(column, &DataType::Int64),
        "REAL" => strict_cast(column, &DataType::Float64),
        "BLOB" => strict_cast(column, &DataType::BinaryView),
        _ => strict_cast(column, &DataType::Utf8View),
    }
}

fn value(stored: &ArrayRef, row: usize) -> ValueRef<'_> {
    match stored.data_type() {
        _ if stored.is_null(row) => ValueRef::Null,
        DataType::Int64 => ValueRef::Integer(stored.as_primitive::<Int64Type>().value(row)),
        DataType::Float64 => ValueRef::Real(stored.as_primitive::<Float64Type>().value(row)),
        DataType::BinaryView => ValueRef::Blob(stored.as_binary_view().value(row)),
        _ => ValueRef::Text(stored.as_string_view().value(row).as_bytes()),
    }
}
