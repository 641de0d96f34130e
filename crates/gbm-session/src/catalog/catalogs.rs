//! Resolves the names in one statement: temporary tables, the database's tables, and attached databases.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, MemoryCatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use gbm_attach::{AttachedCatalog, AttachedDatabase, AttachedSchema, SchemaResolver};
use gbm_database::{Catalog, DEFAULT_SCHEMA, Key, Relation};
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::TEMPORARY_SCHEMA;

use super::listed::ListedTable;

/// Says where an entry is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Whether it is in the session's temporary database, whose tables are all in its default schema.
    pub is_temporary: bool,
    pub key: Key,
}

impl Place {
    pub fn lasting(key: Key) -> Self {
        Self { is_temporary: false, key }
    }

    /// Returns the place of a table in a schema, without regard to temporary tables that hide it.
    pub fn of_table(schema: &str, name: &str) -> Self {
        let is_temporary = schema == TEMPORARY_SCHEMA;
        Self { is_temporary, key: Key::relation(if is_temporary { DEFAULT_SCHEMA } else { schema }, name) }
    }

    pub fn name(&self) -> &str {
        let (Key::Schema(name) | Key::Relation { name, .. } | Key::Model(name)) = &self.key;
        name
    }
}

/// What a statement sees, which no later commit changes. It is DataFusion's list of catalogs, and also its default
/// catalog.
///
/// A temporary table hides a table of the same name in the default schema.
#[derive(Clone, Debug)]
pub struct Catalogs {
    /// The name by which the statement calls the database.
    pub name: String,
    /// The schema of the tables that the statement names without one.
    pub default_schema: String,
    pub lasting: Arc<Catalog>,
    pub temporary: Arc<Catalog>,
    /// Whether a temporary table is found only if no lasting one has its name. That is so within a lasting view.
    pub prefers_lasting: bool,
    pub attached: BTreeMap<String, Arc<AttachedDatabase>>,
    /// The schemas that a server adds, whose names begin with `pg_`.
    pub system: Arc<MemoryCatalogProvider>,
    /// The tables that the statement reads. Any other table can only be listed and described.
    pub opened: HashMap<Place, Arc<dyn TableProvider>>,
}

impl Catalogs {
    pub fn catalog_of(&self, place: &Place) -> &Catalog {
        if place.is_temporary { &self.temporary } else { &self.lasting }
    }

    pub fn relation(&self, place: &Place) -> Option<&Relation> {
        self.catalog_of(place).relation(&place.key)
    }

    /// Returns the place that a name in a schema leads to. There need not be a table there.
    pub fn place_in(&self, schema: &str, name: &str) -> Place {
        let (place, temporary) = (Place::of_table(schema, name), Place::of_table(TEMPORARY_SCHEMA, name));
        let may_be_hidden = schema == self.default_schema && !(self.prefers_lasting && self.relation(&place).is_some());
        if may_be_hidden && self.relation(&temporary).is_some() { temporary } else { place }
    }

    /// Returns the place that a table's name leads to, unless its schema is none of the database's.
    pub fn find(&self, table: &TableReference) -> Option<Place> {
        self.stored_schema(table).map(|schema| self.place_in(schema, table.table()))
    }

    /// Returns the place for a new table.
    pub fn place_for_new(&self, table: &TableReference) -> Result<Place> {
        if self.attached_of(table).is_some() {
            return datafusion::common::not_impl_err!("that statement in an attached database. Use its own client");
        }
        let schema = self.stored_schema(table).ok_or_else(|| {
            sql_error(
                SqlState::INVALID_SCHEMA_NAME,
                format!("the database has no schema for {table}. Make one with CREATE SCHEMA"),
            )
        })?;
        Ok(Place::of_table(schema, table.table()))
    }

    pub fn has_stored_schema(&self, name: &str) -> bool {
        name == TEMPORARY_SCHEMA || self.lasting.schema_names().any(|other| other == name)
    }

    fn stored_schema<'a>(&'a self, table: &'a TableReference) -> Option<&'a str> {
        let schema = table.schema().unwrap_or(&self.default_schema);
        let is_ours = table.catalog().is_none_or(|catalog| catalog == self.name) && self.attached_of(table).is_none();
        (is_ours && self.has_stored_schema(schema)).then_some(schema)
    }

    /// Returns the attached database that a table's name refers to, if any.
    pub fn attached_of(&self, table: &TableReference) -> Option<&Arc<AttachedDatabase>> {
        self.attached.get(self.locate(table).database)
    }

    /// Returns where a table would be if its name referred to an attached database.
    fn locate<'a>(&'a self, table: &'a TableReference) -> SchemaPath<'a> {
        let schema = table.schema().unwrap_or(&self.default_schema);
        match table.catalog() {
            // The default catalog hides an attached database of the same name, as it does for a query.
            Some(catalog) if catalog != self.name => SchemaPath { database: catalog, schema: Some(schema) },
            _ => SchemaPath::parse(schema),
        }
    }
}

impl SchemaResolver for Catalogs {
    fn attached_schema(&self, table: &TableReference, _: &SessionState) -> Option<Arc<AttachedSchema>> {
        Some(self.attached_of(table)?.schema(self.locate(table).schema))
    }
}

/// Names a schema of an attached database.
struct SchemaPath<'a> {
    database: &'a str,
    /// `None` means the database's default schema.
    schema: Option<&'a str>,
}

impl<'a> SchemaPath<'a> {
    /// Parses the name of a schema in the default catalog.
    ///
    /// A Postgres client knows only schemas and tables. So the default schema of a database `shop` is listed as `shop`,
    /// and its schema `sales` as `shop.sales`.
    fn parse(name: &'a str) -> Self {
        match name.split_once('.') {
            Some((database, schema)) => Self { database, schema: Some(schema) },
            None => Self { database: name, schema: None },
        }
    }
}

impl CatalogProviderList for Catalogs {
    /// No statement that would add a catalog reaches DataFusion.
    fn register_catalog(&self, _: String, _: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        None
    }

    fn catalog_names(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        if name == self.name {
            return Some(Arc::new(self.clone()));
        }
        Some(Arc::new(AttachedCatalog(self.attached.get(name)?.clone())))
    }
}

/// Lists the stored, system and attached schemas together, as the default catalog.
impl CatalogProvider for Catalogs {
    fn schema_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.lasting.schema_names().map(String::from).chain(self.system.schema_names()));
        for (database, attached) in &self.attached {
            names.push(database.clone());
            names.extend(attached.schema_names().iter().map(|schema| format!("{database}.{schema}")));
        }
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let path = SchemaPath::parse(name);
        match self.attached.get(path.database) {
            Some(attached) => Some(attached.schema(path.schema)),
            None if self.has_stored_schema(name) => {
                Some(Arc::new(StoredSchema { catalogs: self.clone(), name: name.into() }))
            }
            None => self.system.schema(name),
        }
    }

    fn register_schema(&self, name: &str, schema: Arc<dyn SchemaProvider>) -> Result<Option<Arc<dyn SchemaProvider>>> {
        self.system.register_schema(name, schema)
    }
}

/// One of the database's schemas.
#[derive(Debug)]
struct StoredSchema {
    catalogs: Catalogs,
    name: String,
}

#[async_trait]
impl SchemaProvider for StoredSchema {
    fn table_names(&self) -> Vec<String> {
        let Catalogs { lasting, temporary, default_schema, .. } = &self.catalogs;
        let temporary = temporary.relation_names(DEFAULT_SCHEMA).filter(|_| self.name == *default_schema);
        BTreeSet::from_iter(lasting.relation_names(&self.name).chain(temporary)).into_iter().map(String::from).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let place = self.catalogs.place_in(&self.name, name);
        let listed = || Some(Arc::new(ListedTable::of(self.catalogs.relation(&place)?)) as _);
        Ok(self.catalogs.opened.get(&place).cloned().or_else(listed))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalogs.relation(&self.catalogs.place_in(&self.name, name)).is_some()
    }
}
