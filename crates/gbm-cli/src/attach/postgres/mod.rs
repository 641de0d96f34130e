//! A Postgres database.

mod columns;
mod connection;
mod numeric;
mod replace;
mod text;
mod tls;
mod url;
mod write;

use std::fmt;
use std::pin::pin;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

pub use self::connection::wait_for_cancel_requests;
use self::connection::{Pool, failed};
use super::change::Change;
use super::table::Batches;
use super::{Column, Database, Listing, Name};
use crate::wire;

/// The default schema beside each table. With no tables, it gives one row all the same.
const TABLES: &str = "
    SELECT current_schema()::text, n.nspname::text, c.relname::text
    FROM (SELECT 1) one_row
    LEFT JOIN (pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace)
      ON c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
     AND has_schema_privilege(n.oid, 'USAGE')";

pub struct Postgres(Pool);

/// Leaves out the settings, so that no plan shows them.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

impl Postgres {
    /// `address` is what follows `postgres://`.
    pub fn new(address: &str) -> Result<Self> {
        Pool::new(url::settings(address)?).map(Self)
    }
}

#[async_trait]
impl Database for Postgres {
    async fn list(&self) -> Result<Listing> {
        let lease = self.0.lease().await?;
        let rows = lease.client().query(TABLES, &[]).await.map_err(failed);
        let rows = lease.finish(rows)?;
        let tables =
            rows.iter().filter_map(|row| Some(Name { schema: row.get::<_, Option<_>>(1)?, table: row.get(2) }));
        Ok(Listing { default_schema: rows.first().and_then(|row| row.get(0)), tables: tables.collect() })
    }

    async fn columns(&self, table: &Name) -> Result<Vec<Column>> {
        let lease = self.0.lease().await?;
        let outcome = columns::describe(lease.client(), table).await;
        lease.finish(outcome)
    }

    fn is_same_name(&self, left: &str, right: &str) -> bool {
        left == right
    }

    fn has_typed_literals(&self) -> bool {
        true
    }

    fn type_for_values(&self, data_type: &DataType) -> String {
        type_name(data_type)
    }

    fn translated_type(&self, declared: &ast::DataType) -> Option<String> {
        use ast::ArrayElemTypeDef::{AngleBracket, Parenthesis, SquareBracket};
        use ast::DataType::*;
        let name = match declared {
            TinyInt(_) | TinyIntUnsigned(_) => "int2",
            SmallIntUnsigned(_) | Int2Unsigned(_) => "int4",
            IntUnsigned(_) | IntegerUnsigned(_) | Int4Unsigned(_) => "int8",
            BigIntUnsigned(_) | Int8Unsigned(_) => "numeric(20, 0)",
            Double(_) => "float8",
            String(_) => "text",
            Blob(_) => "bytea",
            Struct(..) => "json",
            Array(AngleBracket(item) | Parenthesis(item) | SquareBracket(item, _)) => {
                return Some(match item.as_ref() {
                    Struct(..) => "json".into(),
                    item => format!("{}[]", self.translated_type(item).unwrap_or_else(|| item.to_string())),
                });
            }
            _ => return None,
        };
        Some(name.into())
    }

    fn parameter(&self, number: usize, data_type: &DataType) -> String {
        format!("${number}::text::{}", if data_type.is_floating() { "float8".into() } else { type_name(data_type) })
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, batches: Batches) -> Result<()> {
        let texts = parameters.iter().map(|value| Ok(value.cast_to(&DataType::Utf8)?.to_string()));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let lease = self.0.lease().await?;
        let outcome = send_rows(lease.client(), &sql, texts, batches).await;
        lease.finish(outcome)
    }

    async fn write(&self, change: Change) -> Result<u64> {
        let lease = self.0.lease().await?;
        let outcome = write::apply(lease.client(), change).await;
        let ending = lease.client().batch_execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        let ending = lease.finish(ending.map_err(failed));
        outcome.and_then(|count| ending.map(|()| count))
    }
}

async fn send_rows(client: &Client, sql: &str, parameters: Vec<String>, mut batches: Batches) -> Result<()> {
    let mut rows = pin!(client.query_raw(sql, parameters).await.map_err(failed)?);
    while let Some(row) = rows.try_next().await.map_err(failed)? {
        if batches.push(|position| row.try_get(position).map_err(failed))? {
            batches.send().await?;
        }
    }
    batches.send().await
}

/// The SQL type that holds an Arrow type's values.
fn type_name(data_type: &DataType) -> String {
    match wire::plain_type(data_type) {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            format!("numeric({precision}, {scale})")
        }
        DataType::UInt64 => "numeric(20, 0)".into(),
        DataType::List(item) if wire::postgres_type(data_type) == Type::NUMERIC_ARRAY => {
            format!("{}[]", type_name(item.data_type()))
        }
        _ => wire::postgres_type(data_type).name().into(),
    }
}
