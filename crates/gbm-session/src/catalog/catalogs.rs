//! Resolves the names in a session: temporary tables, tables shared between sessions, and attached databases.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider,
};
use datafusion::common::{TableReference, internal_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast;
use gbm_attach::{AttachedCatalog, AttachedDatabase, AttachedSchema, SchemaResolver};
use gbm_sql::TEMPORARY_SCHEMA;
use parking_lot::Mutex;

use super::layered::LayeredSchema;

const ATTACH_USAGE: &str = "write ATTACH 'file.sqlite' AS name, or ATTACH 'postgres://USER@HOST/DATABASE' AS name";

/// A session's list of catalogs, which is also its default catalog. Clones share their contents.
///
/// A temporary table hides a table of the same name in the default schema.
#[derive(Clone, Debug)]
pub struct Catalogs {
    /// The name of the default catalog in this session.
    name: String,
    default_schema: String,
    /// DataFusion's list of catalogs, which `CREATE DATABASE` adds to.
    registered: Arc<dyn CatalogProviderList>,
    /// The schemas of the default catalog that every session sees.
    shared: Arc<dyn CatalogProvider>,
    /// The schemas that only this session sees. Their names begin with `pg_`.
    private: Arc<MemoryCatalogProvider>,
    attached: Arc<Mutex<BTreeMap<String, Arc<AttachedDatabase>>>>,
}

impl Catalogs {
    /// Wraps the catalogs of a DataFusion session.
    pub(crate) fn new(state: &SessionState) -> Result<Self> {
        let options = &state.config_options().catalog;
        let (name, default_schema) = (options.default_catalog.clone(), options.default_schema.clone());
        let registered = state.catalog_list().clone();
        let shared = registered.catalog(&name).ok_or_else(|| internal_datafusion_err!("there is no catalog {name}"))?;
        let catalogs =
            Self { name, default_schema, registered, shared, private: Arc::default(), attached: Arc::default() };
        catalogs.fork(&catalogs.name)
    }

    /// Returns the catalogs for another session, in which the default catalog is called `name`.
    ///
    /// That session shares the tables and the attached databases, but not the temporary tables.
    pub fn fork(&self, name: &str) -> Result<Self> {
        let private = Arc::new(MemoryCatalogProvider::new());
        private.register_schema(TEMPORARY_SCHEMA, Arc::new(MemorySchemaProvider::new()))?;
        let attached = Arc::new(Mutex::new(self.attached.lock().clone()));
        Ok(Self { name: name.into(), private, attached, ..self.clone() })
    }

    /// Drops the private schemas. They may refer back to the catalogs, and that cycle would never be freed.
    pub fn close(&self) {
        for name in self.private.schema_names() {
            _ = self.private.deregister_schema(&name, true);
        }
    }

    /// Runs the statement if it is `ATTACH` or `DETACH`, and returns whether it was.
    pub(crate) async fn attach_or_detach(&self, statement: &Statement) -> Result<bool> {
        let Statement::Statement(statement) = statement else { return Ok(false) };
        let normalize = |name: &ast::Ident| IdentNormalizer::new(true).normalize(name.clone());
        match statement.as_ref() {
            ast::Statement::AttachDatabase { schema_name, database_file_name: ast::Expr::Value(location), .. } => {
                let (name, Some(location)) = (normalize(schema_name), location.clone().into_string()) else {
                    return plan_err!("{ATTACH_USAGE}");
                };
                if name == "information_schema"
                    || name.starts_with("pg_")
                    || self.schema(&name).is_some()
                    || self.catalog(&name).is_some()
                {
                    return plan_err!("the name {name} already exists. Choose another, or DETACH it first");
                }
                let attached = AttachedDatabase::open(&location).await?;
                self.attached.lock().insert(name, attached);
            }
            ast::Statement::AttachDatabase { .. } | ast::Statement::AttachDuckDBDatabase { .. } => {
                return plan_err!("{ATTACH_USAGE}");
            }
            ast::Statement::DetachDuckDBDatabase { if_exists, database_alias, .. } => {
                if self.attached.lock().remove(&normalize(database_alias)).is_none() && !if_exists {
                    return plan_err!("no database is attached as {database_alias}");
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reloads the list of tables of each attached database that a statement names.
    /// A statement that reads `information_schema` or `pg_catalog` reloads all of them.
    pub async fn refresh(&self, statement: &Statement, state: &SessionState) -> Result<()> {
        let mut stale = self.attached.lock().clone();
        if !stale.is_empty() {
            let tables = state.resolve_table_references(statement)?;
            let lists_tables =
                tables.iter().any(|table| matches!(table.schema(), Some("information_schema" | "pg_catalog")));
            let is_named = |name: &str| tables.iter().any(|table| self.locate(table, state).database == name);
            stale.retain(|name, _| lists_tables || is_named(name));
        }
        for attached in stale.into_values() {
            attached.refresh().await?;
        }
        Ok(())
    }

    /// Returns where a table would be if its name referred to an attached database.
    fn locate<'a>(&self, table: &'a TableReference, state: &'a SessionState) -> SchemaPath<'a> {
        let schema = table.schema().unwrap_or(&state.config_options().catalog.default_schema);
        match table.catalog() {
            // The default catalog hides an attached database of the same name, as it does for a query.
            Some(catalog) if catalog != self.name => SchemaPath { database: catalog, schema: Some(schema) },
            _ => SchemaPath::parse(schema),
        }
    }
}

impl SchemaResolver for Catalogs {
    fn attached_schema(&self, table: &TableReference, state: &SessionState) -> Option<Arc<AttachedSchema>> {
        let path = self.locate(table, state);
        Some(self.attached.lock().get(path.database)?.schema(path.schema))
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
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.registered.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        let is_default =
            |name: &String| self.registered.catalog(name).is_some_and(|catalog| Arc::ptr_eq(&catalog, &self.shared));
        self.registered
            .catalog_names()
            .into_iter()
            .filter(|name| !is_default(name))
            .chain([self.name.clone()])
            .collect()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        if name == self.name {
            return Some(Arc::new(self.clone()));
        }
        let attached = self.attached.lock().get(name).cloned();
        attached.map(|attached| Arc::new(AttachedCatalog(attached)) as _).or_else(|| self.registered.catalog(name))
    }
}

/// Lists the shared, private and attached schemas together, as the default catalog.
impl CatalogProvider for Catalogs {
    fn schema_names(&self) -> Vec<String> {
        let mut names = [self.shared.schema_names(), self.private.schema_names()].concat();
        names.retain(|name| name != TEMPORARY_SCHEMA);
        for (database, attached) in self.attached.lock().iter() {
            names.push(database.clone());
            names.extend(attached.schema_names().iter().map(|schema| format!("{database}.{schema}")));
        }
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let path = SchemaPath::parse(name);
        if let Some(attached) = self.attached.lock().get(path.database) {
            return Some(attached.schema(path.schema));
        }
        let schema = self.private.schema(name).or_else(|| self.shared.schema(name))?;
        if name != self.default_schema {
            return Some(schema);
        }
        Some(Arc::new(LayeredSchema { upper: self.private.schema(TEMPORARY_SCHEMA)?, lower: schema }))
    }

    fn register_schema(&self, name: &str, schema: Arc<dyn SchemaProvider>) -> Result<Option<Arc<dyn SchemaProvider>>> {
        if name.starts_with("pg_") {
            self.private.register_schema(name, schema)
        } else {
            self.shared.register_schema(name, schema)
        }
    }

    fn deregister_schema(&self, name: &str, cascade: bool) -> Result<Option<Arc<dyn SchemaProvider>>> {
        if name == self.default_schema {
            return plan_err!("the schema {name} cannot be dropped");
        }
        self.shared.deregister_schema(name, cascade)
    }
}
