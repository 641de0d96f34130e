//! A Postgres database.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::BytesMut;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use futures::{SinkExt, TryStreamExt};
use pgwire::api::results::{CopyEncoder, CopyTextOptions};
use tokio_postgres::types::{Kind, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::table::Batches;
use super::write::Change;
use super::{Column, Database, Name, postgres_url, quoted};
use crate::failure::coded;
use crate::wire::{self, Rows};

const MOST_IDLE: usize = 4;
const TABLES: &str = "
    SELECT nullif(n.nspname, current_schema())::text, c.relname::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
      AND has_schema_privilege(n.oid, 'USAGE')";

pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Link>>,
}

/// Dropping it closes its socket, which ends any query and rolls back any transaction.
struct Link {
    client: Client,
    _task: SpawnedTask<()>,
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

/// With the server's own words and SQLSTATE, if it gave any.
fn failed(error: tokio_postgres::Error) -> DataFusionError {
    match (error.as_db_error(), std::error::Error::source(&error)) {
        (Some(said), _) => coded(said.code().code(), format!("Postgres: {}", said.message())),
        (None, Some(cause)) => coded("08006", format!("Postgres: {error}: {cause}")),
        (None, None) => coded("08006", format!("Postgres: {error}")),
    }
}

impl Postgres {
    pub fn new(url: &str) -> Result<Self> {
        let (config, tls) = postgres_url::parse(url)?;
        Ok(Self { config, tls, idle: Mutex::default() })
    }

    /// Works on a connection, which is kept only if the work ends well.
    async fn with<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let link = match idle.filter(|link| !link.client.is_closed()) {
            Some(link) => link,
            None => {
                let (client, connection) = self.config.connect(self.tls.clone()).await.map_err(failed)?;
                // Its error reaches the client too.
                Link { client, _task: SpawnedTask::spawn(async { _ = connection.await }) }
            }
        };
        let outcome = work(&link.client).await?;
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(link);
        idle.truncate(MOST_IDLE);
        Ok(outcome)
    }
}

#[async_trait]
impl Database for Postgres {
    async fn tables(&self) -> Result<Vec<Name>> {
        let rows = self.with(async |client| client.query(TABLES, &[]).await.map_err(failed)).await?;
        Ok(rows.iter().map(|row| Name { schema: row.get(0), table: row.get(1) }).collect())
    }

    async fn columns(&self, table: &Name) -> Result<Vec<Column>> {
        let sql = format!("SELECT * FROM {}", table.sql());
        self.with(async move |client| {
            Ok(client.prepare(&sql).await.map_err(failed)?.columns().iter().map(column).collect())
        })
        .await
    }

    fn parameter(&self, number: usize, data_type: &DataType) -> String {
        format!("${number}::text::{}", if data_type.is_floating() { "float8".into() } else { type_name(data_type) })
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, mut batches: Batches) -> Result<()> {
        let texts = parameters
            .iter()
            .map(|value| Ok(value.cast_to(&DataType::Utf8)?.to_string()))
            .collect::<Result<Vec<_>>>()?;
        self.with(async move |client| {
            let mut rows = pin!(client.query_raw(&sql, texts).await.map_err(failed)?);
            while let Some(row) = rows.try_next().await.map_err(failed)? {
                if batches.push(|place, _| row.try_get(place).map_err(failed))? {
                    batches.send().await?;
                }
            }
            batches.send().await
        })
        .await
    }

    async fn write(&self, mut change: Change) -> Result<()> {
        self.with(async move |client| {
            client.batch_execute(&format!("BEGIN; {}", change.definitions(type_name))).await.map_err(failed)?;
            if !change.fields.is_empty() {
                let columns = Arc::new(
                    change.fields.iter().map(|own| wire::column(own.name(), own.data_type(), false)).collect(),
                );
                let mut encoder = CopyEncoder::new_text(Arc::clone(&columns), CopyTextOptions::default());
                let mut sink =
                    pin!(client.copy_in(&format!("COPY {} FROM STDIN", change.target())).await.map_err(failed)?);
                for batch in &mut change.rows {
                    let (rows, mut text) = (Rows::new(&batch?, &columns, "UTC")?, BytesMut::new());
                    for row in 0..rows.len() {
                        text.extend_from_slice(&rows.encode(row, &mut encoder)?.data);
                    }
                    sink.send(text).await.map_err(failed)?;
                }
                sink.finish().await.map_err(failed)?;
            }
            client.batch_execute("COMMIT").await.map_err(failed)
        })
        .await
    }
}

fn type_name(data_type: &DataType) -> String {
    match (wire::plain_type(data_type), wire::postgres_type(data_type)) {
        (DataType::Decimal128(precision, scale @ 0..), _) => format!("numeric({precision}, {scale})"),
        (_, own) => own.name().into(),
    }
}

/// A type that Arrow lacks, such as an enum, `uuid` or `json`, is read as text.
fn column(own: &tokio_postgres::Column) -> Column {
    use DataType::*;
    let (item, brackets) = if let Kind::Array(item) = own.type_().kind() { (item, "[]") } else { (own.type_(), "") };
    let (plain, modifier, is_list) = (quoted(own.name()), own.type_modifier() - 4, !brackets.is_empty());
    let (cast, micros) = (|to: &str| format!("{plain}::{to}{brackets}"), TimeUnit::Microsecond);
    let (precision, scale) = (modifier >> 16, modifier & 0xffff);
    let (sql, sent_type, data_type) = match *item {
        Type::BOOL => (plain.clone(), Int64, Boolean),
        Type::INT2 => (plain.clone(), Int64, Int16),
        Type::INT4 => (plain.clone(), Int64, Int32),
        Type::INT8 => (plain.clone(), Int64, Int64),
        Type::FLOAT4 => (plain.clone(), Float64, Float32),
        Type::FLOAT8 => (plain.clone(), Float64, Float64),
        Type::NUMERIC if !is_list && (1..=38).contains(&precision) && scale <= precision => {
            (format!("nullif({plain}, 'NaN')::text"), Utf8, Decimal128(precision as u8, scale as i8))
        }
        Type::NUMERIC | Type::MONEY => (format!("{}::float8{brackets}", cast("numeric")), Float64, Float64),
        Type::DATE => (plain.clone(), Int64, Date32),
        Type::TIME => (plain.clone(), Int64, Time64(micros)),
        Type::TIMESTAMP => (plain.clone(), Int64, Timestamp(micros, None)),
        Type::TIMESTAMPTZ => (plain.clone(), Int64, Timestamp(micros, Some("UTC".into()))),
        Type::INTERVAL if !is_list => {
            (format!("(extract(epoch FROM {plain}) * 1000000)::int8"), Int64, Duration(micros))
        }
        Type::BYTEA => (plain.clone(), Binary, Binary),
        _ => (cast("text"), Utf8, Utf8),
    };
    let compared = match data_type {
        _ if is_list => None,
        Binary | Time64(_) | Duration(_) => None,
        Decimal128(..) => Some(plain),
        _ => Some(sql.clone()),
    };
    let [sent_type, data_type] =
        [sent_type, data_type].map(|own| if is_list { DataType::new_list(own, true) } else { own });
    Column { name: own.name().into(), sql, sent_type, data_type, compared }
}
