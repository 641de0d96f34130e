//! Presents an attached database's schemas and tables to DataFusion.
//!
//! A query also finds a table whose name differs in case. A write finds only the table that the database itself would.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::{TableReference, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use parking_lot::Mutex;

use crate::database::names::TableName;
use crate::database::{Database, Listing};
use crate::postgres::Postgres;
use crate::read::table::AttachedTable;
use crate::sqlite::Sqlite;

/// Tells which attached schema, if any, a table's name refers to. A session's catalog implements it.
pub trait SchemaResolver: Sync {
    /// Returns the table's schema if it belongs to an attached database. The table itself need not exist.
    fn attached_schema(&self, table: &TableReference, state: &SessionState) -> Option<Arc<AttachedSchema>>;
}

/// A SQLite or Postgres database that a session has attached.
#[derive(Debug)]
pub struct AttachedDatabase {
    pub(crate) database: Arc<dyn Database>,
    /// The canonical path of a SQLite file.
    pub file: Option<PathBuf>,
    /// The tables at the last [`Self::refresh`]. They are cached because DataFusion asks for them synchronously.
    listing: Mutex<Listing>,
}

impl AttachedDatabase {
    /// Connects to a database and lists its tables. `location` is the path of a SQLite file or a Postgres URL.
    pub async fn open(location: &str) -> Result<Arc<Self>> {
        let (file, database): (_, Arc<dyn Database>) = match location.split_once("://") {
            Some(("postgres" | "postgresql", address)) => (None, Arc::new(Postgres::from_address(address)?)),
            Some(_) => {
                return plan_err!("ATTACH takes the path of a SQLite file, or a URL that begins with postgres://");
            }
            None => Sqlite::from_path(location.as_ref()).map(|file| (Some(file.path.clone()), Arc::new(file) as _))?,
        };
        let attached = Self { database, file, listing: Mutex::default() };
        attached.refresh().await?;
        Ok(Arc::new(attached))
    }

    /// Begins a transaction, and returns the database as that transaction sees it.
    pub(crate) async fn begin(&self) -> Result<Self> {
        let listing = Mutex::new(self.listing.lock().clone());
        Ok(Self { database: self.database.begin().await?, file: self.file.clone(), listing })
    }

    /// Reloads the list of tables.
    pub async fn refresh(&self) -> Result<()> {
        let listing = self.database.list_tables().await?;
        *self.listing.lock() = listing;
        Ok(())
    }

    /// Returns the names of the schemas that have tables, except the default schema.
    pub fn schema_names(&self) -> Vec<String> {
        let listing = self.listing.lock();
        let mut names: Vec<String> = listing.tables.iter().map(|name| name.schema.clone()).collect();
        names.retain(|name| Some(name) != listing.default_schema.as_ref());
        names.sort();
        names.dedup();
        names
    }

    /// Returns the schema with this name, which need not exist. `None` means the default schema.
    pub fn schema(self: &Arc<Self>, name: Option<&str>) -> Arc<AttachedSchema> {
        let name = name.map(String::from).or_else(|| self.listing.lock().default_schema.clone());
        Arc::new(AttachedSchema { attached: self.clone(), name })
    }
}

/// An attached database as a DataFusion catalog, which resolves names of the form `database.schema.table`.
#[derive(Debug)]
pub struct AttachedCatalog(pub Arc<AttachedDatabase>);

impl CatalogProvider for AttachedCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.0.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(self.0.schema(Some(name)))
    }
}

/// One schema of an attached database.
#[derive(Debug)]
pub struct AttachedSchema {
    pub(crate) attached: Arc<AttachedDatabase>,
    /// The schema's name. It is `None` for the default schema of a database that has no default schema.
    name: Option<String>,
}

impl AttachedSchema {
    pub(crate) fn database(&self) -> &dyn Database {
        self.attached.database.as_ref()
    }

    pub(crate) fn full_name(&self, table: &str) -> Result<TableName> {
        let schema = self.name.clone().ok_or_else(|| {
            plan_datafusion_err!("the database has no default schema. Name one, as in database.schema.{table}")
        })?;
        Ok(TableName { schema, table: table.into() })
    }

    /// Returns whether the database itself would find a table by this name.
    pub(crate) fn has_exactly(&self, requested: &TableName) -> bool {
        let is_same = |left: &str, right: &str| self.database().is_same_name(left, right);
        let listing = self.attached.listing.lock();
        listing
            .tables
            .iter()
            .any(|name| is_same(&name.schema, &requested.schema) && is_same(&name.table, &requested.table))
    }

    /// Returns the table with this name, or else the only table whose name differs from it only in case.
    pub(crate) fn find_for_reading(&self, table: &str) -> Option<TableName> {
        let requested = self.full_name(table).ok()?;
        let lowercase = requested.sql().to_lowercase();
        let listing = self.attached.listing.lock();
        let similar: Vec<&TableName> =
            listing.tables.iter().filter(|name| name.sql().to_lowercase() == lowercase).collect();
        match similar[..] {
            [only] => Some(only.clone()),
            _ => similar.contains(&&requested).then_some(requested),
        }
    }
}

#[async_trait]
impl SchemaProvider for AttachedSchema {
    fn table_names(&self) -> Vec<String> {
        let listing = self.attached.listing.lock();
        let tables = listing.tables.iter().filter(|name| Some(&name.schema) == self.name.as_ref());
        tables.map(|name| name.table.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(name) = self.find_for_reading(name) else { return Ok(None) };
        let columns = self.database().columns(&name).await?;
        Ok(Some(Arc::new(AttachedTable::new(self.attached.database.clone(), name, columns))))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.find_for_reading(name).map(|_| TableType::Base))
    }

    fn register_table(&self, _: String, _: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        not_impl_err!("an attached database takes CREATE TABLE, INSERT and DROP TABLE, but no view or external table")
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find_for_reading(name).is_some()
    }
}
