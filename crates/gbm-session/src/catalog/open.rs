//! Opens the tables that a statement reads, and plans the statement on them.
//!
//! A view is planned from its SQL each time, so it always has the present rows of its tables and the current version
//! of its models.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{DFSchema, TableReference, internal_err, plan_datafusion_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateExternalTable, DdlStatement, LogicalPlan};
use datafusion::optimizer::Analyzer;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use gbm_database::{Relation, RelationKind, Segment, StoredQuery};
use gbm_postgres_types::{SqlState, sql_error};

use super::catalogs::{Catalogs, Place};
use super::models::VisibleModels;
use crate::report::errors::IN_VIEW;
use crate::stores;

/// The limit on views that read other views.
const MAX_VIEW_DEPTH: usize = 100;

/// The surroundings of one statement, or of a view within it.
#[derive(Clone)]
pub struct Scope {
    pub state: SessionState,
    pub catalogs: Catalogs,
    /// Whether the statement may connect to an object store that the session has not used yet.
    pub may_connect: bool,
    /// The views that are being planned, from the outermost.
    pub views: Vec<Place>,
}

impl Scope {
    /// Opens the tables that a statement reads, and makes the state find them.
    pub async fn open_tables(&mut self, statement: &Statement) -> Result<()> {
        let tables = read_tables(statement, &self.state)?;
        let lists_tables =
            tables.iter().any(|table| matches!(table.schema(), Some("information_schema" | "pg_catalog")));
        let named = self.state.resolve_table_references(statement)?;
        for attached in self.catalogs.attached.values() {
            let is_this = |table| self.catalogs.attached_of(table).is_some_and(|other| Arc::ptr_eq(other, attached));
            if lists_tables || named.iter().any(is_this) {
                attached.refresh().await?;
            }
        }
        for table in &tables {
            let place = self.catalogs.find(table).filter(|place| !self.catalogs.opened.contains_key(place));
            match place.and_then(|place| Some((self.catalogs.relation(&place)?.clone(), place))) {
                Some((relation, place)) => {
                    let opened = self.open(&place, &relation).await?;
                    self.catalogs.opened.insert(place, opened);
                }
                None if self.may_connect => stores::connect_store(table.table(), &[], &self.state).await?,
                None => {}
            }
        }
        let ctx = SessionContext::new_with_state(self.state.clone());
        ctx.register_catalog_list(Arc::new(self.catalogs.clone()));
        self.state = ctx.state();
        let models = self.models();
        self.state.register_udtf("gbm_models", models);
        Ok(())
    }

    /// Plans a statement. Its named models are not resolved yet, since a name may be a parameter.
    pub async fn plan(&mut self, statement: &Statement) -> Result<LogicalPlan> {
        self.open_tables(statement).await?;
        let statement =
            if self.may_connect { stores::connect_all(statement, &self.state).await? } else { statement.clone() };
        gbm_attach::plan(&self.catalogs, &self.state, &statement).await
    }

    pub fn resolve_model_names(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        datafusion_gbm::model_names::resolve(plan, self.models(), self.state.config_options())
    }

    fn models(&self) -> Arc<VisibleModels> {
        Arc::new(VisibleModels { catalog: self.catalogs.lasting.clone(), state: self.state.clone() })
    }

    fn open<'a>(&'a self, place: &'a Place, relation: &'a Relation) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
        Box::pin(async move {
            match &relation.kind {
                RelationKind::Table { segments, defaults } => self.open_table(&relation.columns, segments, defaults),
                RelationKind::View(query) => self.open_view(place, query).await,
                RelationKind::External { sql, opened } => {
                    opened.get_or_try_init(|| self.reopen_external(sql)).await.cloned()
                }
            }
        })
    }

    /// The result is used for one statement only, and no statement changes it.
    fn open_table(
        &self,
        columns: &SchemaRef,
        segments: &[Arc<Segment>],
        defaults: &BTreeMap<String, String>,
    ) -> Result<Arc<dyn TableProvider>> {
        let batches = Segment::all_batches(segments, columns)?;
        let plan_default = |(name, sql): (&String, &String)| {
            Ok((name.clone(), gbm_sql::plan_expression(&self.state, sql, &DFSchema::empty())?))
        };
        let defaults = defaults.iter().map(plan_default).collect::<Result<_>>()?;
        Ok(Arc::new(MemTable::try_new(columns.clone(), vec![batches])?.with_column_defaults(defaults)))
    }

    async fn open_view(&self, place: &Place, query: &StoredQuery) -> Result<Arc<dyn TableProvider>> {
        let name = place.name();
        if self.views.contains(place) || self.views.len() == MAX_VIEW_DEPTH {
            let message = format!("the view {name} would read itself, or lies within {MAX_VIEW_DEPTH} other views");
            return Err(sql_error(SqlState::INVALID_OBJECT_DEFINITION, message));
        }
        let mut scope = self.clone();
        scope.views.push(place.clone());
        scope.catalogs.opened = HashMap::new();
        scope.catalogs.prefers_lasting = !place.is_temporary;
        (scope.catalogs.name, scope.catalogs.default_schema) = (query.database.clone(), query.default_schema.clone());
        let names = &mut scope.state.config_mut().options_mut().catalog;
        (names.default_catalog, names.default_schema) = (query.database.clone(), query.default_schema.clone());
        let planned = scope.plan(&gbm_sql::parse_stored(&query.sql)?).await.and_then(|plan| scope.view_rows(plan));
        let rows = planned.map_err(|cause| cause.context(format!("{IN_VIEW} {name}")))?;
        Ok(Arc::new(ViewTable::new(rows, Some(query.sql.clone()))))
    }

    /// Returns the query of a planned `CREATE VIEW`, with its models and with the types that it will have when it runs.
    pub fn view_rows(&self, create: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = create else {
            return internal_err!("a view's SQL is no view");
        };
        let rows = self.resolve_model_names(Arc::unwrap_or_clone(view.input))?;
        Analyzer::with_rules(vec![Arc::new(TypeCoercion::new())]).execute_and_check(
            rows,
            self.state.config_options(),
            |_, _| {},
        )
    }

    async fn reopen_external(&self, sql: &str) -> Result<Arc<dyn TableProvider>> {
        match self.clone().plan(&gbm_sql::parse_stored(sql)?).await? {
            LogicalPlan::Ddl(DdlStatement::CreateExternalTable(create)) => open_external(&create, &self.state).await,
            _ => internal_err!("an external table's SQL is no external table"),
        }
    }
}

pub async fn open_external(create: &CreateExternalTable, state: &SessionState) -> Result<Arc<dyn TableProvider>> {
    let format = &create.file_type;
    let factory = state.table_factories().get(&format.to_uppercase());
    factory.ok_or_else(|| plan_datafusion_err!("there is no format {format}"))?.create(state, create).await
}

/// Returns the tables whose rows or columns a statement needs. That leaves out a table that it creates, drops or
/// renames.
fn read_tables(statement: &Statement, state: &SessionState) -> Result<Vec<TableReference>> {
    let query = match statement {
        Statement::CreateExternalTable(_) => None,
        Statement::Statement(inner) => match inner.as_ref() {
            ast::Statement::CreateTable(create) => create.query.as_ref(),
            ast::Statement::CreateView(create) => Some(&create.query),
            ast::Statement::Drop { .. } | ast::Statement::AlterTable(_) | ast::Statement::Truncate(_) => None,
            ast::Statement::ShowCreate { .. } => None,
            _ => return state.resolve_table_references(statement),
        },
        _ => return state.resolve_table_references(statement),
    };
    query.map_or(Ok(Vec::new()), |query| state.resolve_table_references(&gbm_sql::query_statement(query.clone())))
}
