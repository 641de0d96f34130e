//! `ATTACH`: the tables of SQLite and Postgres databases, as schemas of the session.

mod filters;
mod postgres;
mod postgres_url;
mod sqlite;
mod table;
mod write;

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::{ScalarValue, not_impl_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::error::Result;

use self::table::{Batches, Table};
use self::write::Change;
pub use self::write::Write;

/// What differs between kinds of database.
#[async_trait]
trait Database: Debug + Send + Sync {
    /// Its tables and views.
    async fn tables(&self) -> Result<Vec<Name>>;

    async fn columns(&self, table: &Name) -> Result<Vec<Column>>;

    /// The SQL for a query's parameter. They count from 1.
    fn parameter(&self, number: usize, data_type: &DataType) -> String;

    /// Gives every row of a query to `batches`, or fails.
    async fn read(&self, sql: String, parameters: Vec<ScalarValue>, batches: Batches) -> Result<()>;

    /// Makes all of a change or, if it fails or is dropped, none of it.
    async fn write(&self, change: Change) -> Result<()>;
}

/// A table, with its schema unless that is the database's default.
#[derive(Clone, Debug, PartialEq)]
struct Name {
    schema: Option<String>,
    table: String,
}

impl Name {
    fn sql(&self) -> String {
        self.schema.iter().chain([&self.table]).map(|part| quoted(part)).collect::<Vec<_>>().join(".")
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Clone, Debug)]
struct Column {
    name: String,
    /// The SQL that reads it, the type in which that comes, and the type that it is then cast to.
    sql: String,
    sent_type: DataType,
    data_type: DataType,
    /// The SQL to compare it by, if the database orders its values as DataFusion does.
    compared: Option<String>,
}

/// An attached database.
#[derive(Debug)]
pub struct Attached {
    database: Box<dyn Database>,
    /// As they were at the last [`Self::refresh`]. DataFusion asks for names where it cannot wait or fail.
    tables: Mutex<Vec<Name>>,
}

impl Attached {
    /// `place` is a SQLite file or the URL of a Postgres database.
    pub async fn open(place: &str) -> Result<Arc<Self>> {
        let database: Box<dyn Database> = match place.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Box::new(postgres::Postgres::new(place)?),
            Some(_) => {
                return plan_err!("ATTACH takes the path of a SQLite file, or a URL that begins with postgres://");
            }
            None => Box::new(sqlite::Sqlite::new(place.as_ref())?),
        };
        let attached = Self { database, tables: Mutex::default() };
        attached.refresh().await?;
        Ok(Arc::new(attached))
    }

    pub async fn refresh(&self) -> Result<()> {
        let tables = self.database.tables().await?;
        *self.tables.lock().unwrap_or_else(PoisonError::into_inner) = tables;
        Ok(())
    }

    fn tables(&self) -> Vec<Name> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Those that have tables, other than the default.
    pub fn schema_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.tables().into_iter().filter_map(|name| name.schema).collect();
        names.sort();
        names.dedup();
        names
    }

    /// `None` is the default schema.
    pub fn schema(self: &Arc<Self>, name: Option<&str>) -> Arc<Schema> {
        let name = name.filter(|&name| name != "public" || self.schema_names().iter().any(|own| own == name));
        Arc::new(Schema { attached: self.clone(), name: name.map(String::from) })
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
    attached: Arc<Attached>,
    name: Option<String>,
}

impl Schema {
    fn name_of(&self, table: &str) -> Name {
        Name { schema: self.name.clone(), table: table.into() }
    }

    /// The table of this name, or else the only one whose name differs in case alone.
    fn find(&self, table: &str) -> Option<Name> {
        let (wanted, mut tables) = (self.name_of(table), self.attached.tables());
        let folded = wanted.sql().to_lowercase();
        tables.retain(|own| own.sql().to_lowercase() == folded);
        if tables.contains(&wanted) { Some(wanted) } else { tables.pop().filter(|_| tables.is_empty()) }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        self.attached.tables().into_iter().filter(|name| name.schema == self.name).map(|name| name.table).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(name) = self.find(name) else { return Ok(None) };
        let columns = self.attached.database.columns(&name).await?;
        Ok(Some(Arc::new(Table::new(self.attached.clone(), name, columns))))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.find(name).map(|_| TableType::Base))
    }

    fn register_table(&self, _: String, _: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        not_impl_err!("an attached database takes CREATE TABLE, INSERT and DROP TABLE, but no view or external table")
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }
}
