//! An attached database's schemas and tables, as DataFusion looks them up.
//!
//! A query finds a table by a name in another case. A write finds only the table that the database itself would.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::{not_impl_err, plan_datafusion_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::error::Result;

use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::table::Table;
use super::{Database, Listing, Name};

/// An attached database.
#[derive(Debug)]
pub struct Attached {
    pub(super) database: Box<dyn Database>,
    /// As it was at the last [`Self::refresh`]. DataFusion asks for names where it cannot wait or fail.
    listing: Mutex<Listing>,
}

impl Attached {
    /// `place` is a SQLite file or the URL of a Postgres database.
    pub async fn open(place: &str) -> Result<Arc<Self>> {
        let database: Box<dyn Database> = match place.split_once("://") {
            Some(("postgres" | "postgresql", address)) => Box::new(Postgres::new(address)?),
            Some(_) => {
                return plan_err!("ATTACH takes the path of a SQLite file, or a URL that begins with postgres://");
            }
            None => Box::new(Sqlite::new(place.as_ref())?),
        };
        let attached = Self { database, listing: Mutex::default() };
        attached.refresh().await?;
        Ok(Arc::new(attached))
    }

    pub async fn refresh(&self) -> Result<()> {
        let listing = self.database.list().await?;
        *self.listing() = listing;
        Ok(())
    }

    fn listing(&self) -> MutexGuard<'_, Listing> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The schemas that have tables, other than the default one.
    pub fn schema_names(&self) -> Vec<String> {
        let listing = self.listing();
        let mut names: Vec<String> = listing.tables.iter().map(|name| name.schema.clone()).collect();
        names.retain(|name| Some(name) != listing.default_schema.as_ref());
        names.sort();
        names.dedup();
        names
    }

    /// `None` is the default schema.
    pub fn schema(self: &Arc<Self>, name: Option<&str>) -> Arc<Schema> {
        let name = name.map(String::from).or_else(|| self.listing().default_schema.clone());
        Arc::new(Schema { attached: self.clone(), name })
    }
}

/// An attached database as a catalog, for names of three parts.
#[derive(Debug)]
pub struct Catalog(pub Arc<Attached>);

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.0.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(self.0.schema(Some(name)))
    }
}

#[derive(Debug)]
pub struct Schema {
    pub(super) attached: Arc<Attached>,
    /// `None` stands for the default schema of a database that has none.
    name: Option<String>,
}

impl Schema {
    pub(super) fn database(&self) -> &dyn Database {
        self.attached.database.as_ref()
    }

    pub(super) fn full_name(&self, table: &str) -> Result<Name> {
        let schema = self.name.clone().ok_or_else(|| {
            plan_datafusion_err!("the database has no default schema. Name one, as in database.schema.{table}")
        })?;
        Ok(Name { schema, table: table.into() })
    }

    /// Whether there is a table that the database itself would find by this name.
    pub(super) fn has_exactly(&self, wanted: &Name) -> bool {
        let is_same = |left: &str, right: &str| self.database().is_same_name(left, right);
        let listing = self.attached.listing();
        listing.tables.iter().any(|name| is_same(&name.schema, &wanted.schema) && is_same(&name.table, &wanted.table))
    }

    /// The table of this name, or else the only one whose name differs in case alone.
    pub(super) fn find_for_reading(&self, table: &str) -> Option<Name> {
        let wanted = self.full_name(table).ok()?;
        let folded = wanted.sql().to_lowercase();
        let listing = self.attached.listing();
        let similar: Vec<&Name> = listing.tables.iter().filter(|name| name.sql().to_lowercase() == folded).collect();
        match similar[..] {
            [only] => Some(only.clone()),
            _ => similar.contains(&&wanted).then_some(wanted),
        }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        let listing = self.attached.listing();
        let tables = listing.tables.iter().filter(|name| Some(&name.schema) == self.name.as_ref());
        tables.map(|name| name.table.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(name) = self.find_for_reading(name) else { return Ok(None) };
        let columns = self.database().columns(&name).await?;
        Ok(Some(Arc::new(Table::new(self.attached.clone(), name, columns))))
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
