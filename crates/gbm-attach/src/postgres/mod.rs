//! Implements [`Database`] for Postgres.

mod columns;
mod connection;
mod numeric;
mod replace;
mod text;
mod tls;
mod types;
mod url;
mod write;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use tokio_postgres::Client;

pub use self::connection::wait_for_cancel_requests;
use self::connection::{KeptConnection, Lease, Pool, postgres_error};
use self::types::type_name;
use crate::database::batches::BatchSender;
use crate::database::change::Change;
use crate::database::column::Column;
use crate::database::names::TableName;
use crate::database::{Database, Listing};

/// Lists the default schema, and the schema and name of each table. If there are no tables, it still returns one row.
const TABLES: &str = "
    SELECT current_schema()::text, n.nspname::text, c.relname::text
    FROM (SELECT 1) one_row
    LEFT JOIN (pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace)
      ON c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
     AND has_schema_privilege(n.oid, 'USAGE')";

pub struct Postgres {
    pool: Arc<Pool>,
    transaction: Option<KeptConnection>,
}

/// Omits the connection's settings, so that no plan shows them.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres")
    }
}

impl Postgres {
    /// Reads the settings in `address`, which is the text after `postgres://`. It does not connect yet.
    pub fn from_address(address: &str) -> Result<Self> {
        Ok(Self { pool: Arc::new(Pool::from_settings(url::parse_settings(address)?)?), transaction: None })
    }

    async fn lease(&self) -> Result<Lease<'_>> {
        self.pool.lease(self.transaction.as_ref()).await
    }
}

#[async_trait]
impl Database for Postgres {
    async fn list_tables(&self) -> Result<Listing> {
        let lease = self.lease().await?;
        let rows = lease.client().query(TABLES, &[]).await.map_err(postgres_error);
        let rows = lease.finish(rows)?;
        let tables =
            rows.iter().filter_map(|row| Some(TableName { schema: row.get::<_, Option<_>>(1)?, table: row.get(2) }));
        Ok(Listing { default_schema: rows.first().and_then(|row| row.get(0)), tables: tables.collect() })
    }

    async fn columns(&self, table: &TableName) -> Result<Vec<Column>> {
        let lease = self.lease().await?;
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

    fn translate_type(&self, declared: &ast::DataType) -> Option<String> {
        types::translate_type(declared)
    }

    fn placeholder(&self, number: usize, data_type: &DataType) -> String {
        format!("${number}::text::{}", if data_type.is_floating() { "float8".into() } else { type_name(data_type) })
    }

    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, batches: BatchSender) -> Result<()> {
        let texts = parameters.iter().map(|value| Ok(value.cast_to(&DataType::Utf8)?.to_string()));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let lease = self.lease().await?;
        let outcome = send_rows(lease.client(), &sql, texts, batches).await;
        lease.finish(outcome)
    }

    async fn begin(&self) -> Result<Arc<dyn Database>> {
        let begun = Self { pool: self.pool.clone(), transaction: Some(Some(self.pool.take().await?).into()) };
        begun.execute("BEGIN").await?;
        Ok(Arc::new(begun))
    }

    fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    async fn write(&self, change: Change) -> Result<u64> {
        let lease = self.lease().await?;
        let outcome = write::apply(lease.client(), change).await;
        lease.finish(outcome)
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        let lease = self.lease().await?;
        let outcome = lease.client().batch_execute(sql).await.map_err(postgres_error);
        lease.finish(outcome)
    }

    async fn commit(&self) -> Result<()> {
        // In a transaction that has failed, `COMMIT` alone would roll back and report no error.
        self.execute("SELECT; COMMIT").await?;
        if let Some(kept) = &self.transaction {
            kept.lock().await.take().into_iter().for_each(|connection| self.pool.give_back(connection));
        }
        Ok(())
    }
}

async fn send_rows(client: &Client, sql: &str, parameters: Vec<String>, mut batches: BatchSender) -> Result<()> {
    let mut rows = pin!(client.query_raw(sql, parameters).await.map_err(postgres_error)?);
    while let Some(row) = rows.try_next().await.map_err(postgres_error)? {
        let is_full = batches.push(|position| row.try_get(position).map_err(postgres_error))?;
        if is_full {
            batches.send().await?;
        }
    }
    batches.send().await
}
