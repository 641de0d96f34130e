//! What a session's names stand for: its temporary tables, the tables that it may share, and attached databases.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::{TableReference, internal_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast;

use crate::attach::{self, Attached};

/// The schema of temporary tables and views. They hide those of the default schema.
pub const TEMPORARY: &str = "pg_temp";

#[derive(Clone, Debug)]
pub struct Catalogs {
    /// The default catalog's name in this session.
    name: String,
    default_schema: String,
    others: Arc<dyn CatalogProviderList>,
    shared: Arc<dyn CatalogProvider>,
    /// The schemas that only this session sees, whose names begin with `pg_`.
    private: Arc<MemoryCatalogProvider>,
    attached: Arc<Mutex<BTreeMap<String, Arc<Attached>>>>,
}

impl Catalogs {
    /// Adds to the catalogs that a session has.
    pub fn new(state: &SessionState) -> Result<Self> {
        let (options, others) = (&state.config_options().catalog, state.catalog_list().clone());
        let (name, default_schema) = (options.default_catalog.clone(), options.default_schema.clone());
        let shared = others.catalog(&name).ok_or_else(|| internal_datafusion_err!("there is no catalog {name}"))?;
        Self { name: name.clone(), default_schema, others, shared, private: Arc::default(), attached: Arc::default() }
            .shared_as(&name)
    }

    /// Those of another session, which has temporary tables of its own, and its own name for the default catalog.
    pub fn shared_as(&self, name: &str) -> Result<Self> {
        let (private, attached) =
            (Arc::new(MemoryCatalogProvider::new()), Arc::new(Mutex::new(self.attached().clone())));
        private.register_schema(TEMPORARY, Arc::new(MemorySchemaProvider::new()))?;
        Ok(Self { name: name.into(), private, attached, ..self.clone() })
    }

    /// Lets go of the private schemas, which may refer back to the catalogs.
    pub fn close(&self) {
        self.private.schema_names().iter().for_each(|name| _ = self.private.deregister_schema(name, true));
    }

    fn attached(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Attached>>> {
        self.attached.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the statement if it is `ATTACH` or `DETACH`, and says whether it was.
    pub async fn attach_or_detach(&self, statement: &Statement) -> Result<bool> {
        let Statement::Statement(statement) = statement else { return Ok(false) };
        let normal = |name: &ast::Ident| IdentNormalizer::new(true).normalize(name.clone());
        match statement.as_ref() {
            ast::Statement::AttachDatabase { schema_name, database_file_name: ast::Expr::Value(place), .. } => {
                let (name, Some(place)) = (normal(schema_name), place.clone().into_string()) else {
                    return plan_err!("{ATTACH}");
                };
                if name == "information_schema"
                    || name.starts_with("pg_")
                    || self.schema(&name).is_some()
                    || self.catalog(&name).is_some()
                {
                    return plan_err!("the name {name} already exists. Choose another, or DETACH it first");
                }
                let attached = Attached::open(&place).await?;
                self.attached().insert(name, attached);
            }
            ast::Statement::AttachDatabase { .. } | ast::Statement::AttachDuckDBDatabase { .. } => {
                return plan_err!("{ATTACH}");
            }
            ast::Statement::DetachDuckDBDatabase { if_exists, database_alias, .. } => {
                if self.attached().remove(&normal(database_alias)).is_none() && !if_exists {
                    return plan_err!("no database is attached as {database_alias}");
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Learns the present tables of the databases that a statement names, or of all if it lists tables.
    pub async fn refresh(&self, statement: &Statement, state: &SessionState) -> Result<()> {
        let mut stale = self.attached().clone();
        if !stale.is_empty() {
            let tables = state.resolve_table_references(statement)?;
            let lists = tables.iter().any(|table| matches!(table.schema(), Some("information_schema" | "pg_catalog")));
            stale.retain(|name, _| lists || tables.iter().any(|table| &self.parts(table, state).0 == name));
        }
        for attached in stale.into_values() {
            attached.refresh().await?;
        }
        Ok(())
    }

    /// The schema of a table, if that is in an attached database.
    pub fn attached_schema(&self, table: &TableReference, state: &SessionState) -> Option<Arc<attach::Schema>> {
        let (database, schema) = self.parts(table, state);
        Some(self.attached().get(&database)?.schema(schema.as_deref()))
    }

    /// The database that a table would be in if it were attached, and its schema there.
    fn parts(&self, table: &TableReference, state: &SessionState) -> (String, Option<String>) {
        let schema = table.schema().unwrap_or(&state.config_options().catalog.default_schema);
        match (table.catalog(), split(schema)) {
            // The default catalog hides an attached database of the same name, as it does for a query.
            (Some(catalog), _) if catalog != self.name => (catalog.into(), Some(schema.into())),
            (_, (database, schema)) => (database.into(), schema.map(String::from)),
        }
    }
}

const ATTACH: &str = "write ATTACH 'file.sqlite' AS name, or ATTACH 'postgres://USER@HOST/DATABASE' AS name";

/// The other schemas of a database `shop` are listed as `shop.sales`, since a client of Postgres knows only two levels.
fn split(schema: &str) -> (&str, Option<&str>) {
    schema.split_once('.').map_or((schema, None), |(database, schema)| (database, Some(schema)))
}

impl CatalogProviderList for Catalogs {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.others.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        let is_default =
            |name: &String| self.others.catalog(name).is_some_and(|catalog| Arc::ptr_eq(&catalog, &self.shared));
        self.others.catalog_names().into_iter().filter(|name| !is_default(name)).chain([self.name.clone()]).collect()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        if name == self.name {
            return Some(Arc::new(self.clone()));
        }
        let attached = self.attached().get(name).cloned();
        attached.map(|attached| Arc::new(attach::Catalog(attached)) as _).or_else(|| self.others.catalog(name))
    }
}

/// The default catalog.
impl CatalogProvider for Catalogs {
    fn schema_names(&self) -> Vec<String> {
        let mut names = [self.shared.schema_names(), self.private.schema_names()].concat();
        names.retain(|name| name != TEMPORARY);
        for (database, attached) in self.attached().iter() {
            names.push(database.clone());
            names.extend(attached.schema_names().iter().map(|schema| format!("{database}.{schema}")));
        }
        names
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        if let Some(attached) = self.attached().get(split(name).0) {
            return Some(attached.schema(split(name).1));
        }
        let schema = self.private.schema(name).or_else(|| self.shared.schema(name))?;
        Some(if name == self.default_schema {
            Arc::new(Layers([self.private.schema(TEMPORARY)?, schema]))
        } else {
            schema
        })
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

/// One schema over another, which takes new tables.
#[derive(Debug)]
pub struct Layers(pub [Arc<dyn SchemaProvider>; 2]);

impl Layers {
    fn holder(&self, name: &str) -> &dyn SchemaProvider {
        self.0[usize::from(!self.0[0].table_exist(name))].as_ref()
    }
}

#[async_trait]
impl SchemaProvider for Layers {
    fn table_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.0.iter().flat_map(|schema| schema.table_names()).collect();
        names.sort();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder(name).table(name).await
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder(&name).register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder(name).deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.holder(name).table_exist(name)
    }
}
