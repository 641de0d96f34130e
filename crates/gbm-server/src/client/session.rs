//! Plans and runs one client's statements, and refuses those that a client may not run.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, OnceLock};

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement as PlanStatement};
use futures::TryStreamExt;
use gbm_files::Destination;
use gbm_postgres_types::{SqlState, postgres_type, sql_error};
use gbm_session::{Outcome, PlannedStatement, QueryMonitor, Request, Session};
use gbm_sql::{ParsedStatement, PathGuard};
use parking_lot::Mutex;
use pgwire::api::Type;
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::messages::data::DataRow;
use tokio::sync::mpsc::Sender;

use super::rows::EncodableBatch;
use super::shared::Shared;
use super::syntax::{self, Parsed};
use crate::copy::decode;
use crate::copy::statement::CopyFormat;
use crate::limits::root::Root;
use crate::parameters;
use crate::pg_catalog::context::CatalogContext;
use crate::pg_catalog::empty_tables::plan_if_empty;
use crate::pg_catalog::functions::register_session_functions;
use crate::settings::{Settings, check_engine_setting};

/// Rows are passed to the connection in chunks of about this size.
const CHUNK_BYTES: usize = 64 << 10;

pub struct ClientSession {
    pub shared: Arc<Shared>,
    pub session: Session,
    pub settings: Settings,
    /// The value of the setting `timezone` that the session was last given.
    applied_zone: Mutex<String>,
    /// Built on first use.
    catalog_context: OnceLock<CatalogContext>,
}

/// A statement that is ready to run.
pub struct Planned {
    pub monitor: Arc<QueryMonitor>,
    work: Work,
}

enum Work {
    Statement(Box<PlannedStatement>),
    CatalogQuery(Box<(LogicalPlan, SessionState)>),
}

impl Planned {
    pub fn plan(&self) -> &LogicalPlan {
        match &self.work {
            Work::Statement(statement) => &statement.plan,
            Work::CatalogQuery(query) => &query.0,
        }
    }

    /// Returns Postgres' command tag for the statement, without the number of rows that ends it.
    pub fn tag(&self) -> &'static str {
        if let Work::Statement(statement) = &self.work { statement.tag() } else { "SELECT" }
    }

    pub fn is_query(&self) -> bool {
        if let Work::Statement(statement) = &self.work { statement.is_query() } else { true }
    }
}

impl ClientSession {
    /// Starts a session with the parameters that the client sent at login.
    ///
    /// Any database name is accepted, and becomes the session's name for the default catalog.
    pub fn start(shared: Arc<Shared>, startup_parameters: &HashMap<String, String>) -> Result<Self> {
        let database =
            startup_parameters.get("database").or(startup_parameters.get("user")).map_or("gbm", String::as_str);
        let root = shared.root.clone();
        let path_guard = PathGuard(Box::new(move |location, state| root.check_path_or_url(location, state)));
        let mut config = shared.setup.config();
        config.options_mut().catalog.default_catalog = database.into();
        config.set_extension(Arc::new(path_guard));
        let runtime = shared.stores.client_runtime(&shared.setup.context().runtime_env(), shared.root.clone())?;
        let state =
            SessionStateBuilder::new().with_default_features().with_config(config).with_runtime_env(runtime).build();
        let (session, settings) = (shared.setup.start_client(state)?, Settings::from_startup(startup_parameters)?);
        register_session_functions(session.context(), &settings);
        Ok(Self { shared, session, settings, applied_zone: Mutex::default(), catalog_context: OnceLock::new() })
    }

    pub fn parse(&self, sql: &str) -> Result<Vec<Parsed>> {
        syntax::parse(sql, &self.session.config().options().sql_parser.dialect)
    }

    /// Makes the session follow the client's settings, which a `SET` or the end of a transaction may have changed.
    pub fn apply_settings(&self) -> Result<()> {
        let (state, zone) = (self.session.context().state_ref(), self.settings.get("timezone")?);
        if std::mem::replace(&mut *self.applied_zone.lock(), zone.clone()) != zone {
            gbm_sql::set_time_zone(&mut state.write(), Some(&zone))?;
        }
        state.write().config_mut().options_mut().catalog.default_schema = self.settings.get("search_path")?;
        self.session.transactions().set_default_modes(self.settings.default_modes());
        self.settings.show_modes(self.session.transactions().modes());
        Ok(())
    }

    /// Returns each parameter's type: the declared one, or else the one that the statement implies, or else text.
    pub async fn parameter_types(&self, parsed: &Parsed, declared: &[Option<Type>]) -> Vec<Type> {
        let planned = if declared.contains(&None) { self.plan(parsed, declared, Vec::new()).await.ok() } else { None };
        let inferred = planned.and_then(|planned| parameters::infer_types(planned.plan()).ok()).unwrap_or_default();
        let inferred_type = |index: usize| inferred.get(&format!("${}", index + 1))?.as_ref().map(postgres_type);
        let choose = |(index, declared): (usize, &Option<Type>)| {
            declared.clone().or_else(|| inferred_type(index)).unwrap_or(Type::TEXT)
        };
        declared.iter().enumerate().map(choose).collect()
    }

    /// Plans a statement and checks that the client may run it. If `values` is empty, the plan keeps its placeholders.
    pub async fn plan(&self, parsed: &Parsed, types: &[Option<Type>], values: Vec<ScalarValue>) -> Result<Planned> {
        let syntax = parameters::cast_placeholders(parsed.statement.syntax.clone(), types, &values);
        let request = Request { statement: ParsedStatement { syntax, ..parsed.statement.clone() }, values, rows: None };
        self.plan_request(request, parsed.is_catalog).await
    }

    /// Plans the `insert` of the rows that the client has sent for `columns`, and that are now in `data`.
    pub async fn plan_copy_in(
        &self,
        insert: ParsedStatement,
        data: File,
        format: CopyFormat,
        columns: Arc<Vec<FieldInfo>>,
    ) -> Result<Planned> {
        let rows = Some(decode::table_of(data, format, columns)?);
        self.plan_request(Request { rows, ..insert.into() }, false).await
    }

    async fn plan_request(&self, request: Request, is_catalog: bool) -> Result<Planned> {
        self.apply_settings()?;
        // Each statement gets a new monitor, so a cancelled statement stays cancelled after the next one has started.
        let monitor = Arc::new(QueryMonitor::default());
        self.session.report_to(monitor.clone())?;
        if is_catalog {
            return Ok(Planned {
                monitor,
                work: Work::CatalogQuery(Box::new(self.plan_catalog_query(request).await?)),
            });
        }
        let planned = self.session.plan(request).await?;
        planned.plan.apply(|node| {
            check_allowed(node, &self.shared.root, planned.state()).map(|()| TreeNodeRecursion::Continue)
        })?;
        Ok(Planned { monitor, work: Work::Statement(Box::new(planned)) })
    }

    async fn plan_catalog_query(
        &self,
        Request { statement, values, .. }: Request,
    ) -> Result<(LogicalPlan, SessionState)> {
        let state = self.session.state_for(&statement.syntax).await?;
        let context = match self.catalog_context.get() {
            Some(context) => context,
            None => {
                let context = CatalogContext::build(self.session.context(), &state, &self.settings)?;
                self.catalog_context.get_or_init(|| context)
            }
        };
        let state = context.state_for(&state);
        let plan = match plan_if_empty(&statement.syntax) {
            Some(empty) => empty,
            None => state.statement_to_plan(statement.syntax).await?,
        };
        if plan.exists(|node| Ok(matches!(node, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_))))? {
            return Err(sql_error(SqlState::FEATURE_NOT_SUPPORTED, "a statement that reads pg_catalog cannot write"));
        }
        Ok((if values.is_empty() { plan } else { plan.with_param_values(values)? }, state))
    }

    /// Runs a statement. A query sends its rows to `sender`. Any other statement returns the number of rows that it
    /// changed, if it counts them.
    pub async fn run(
        &self,
        planned: Planned,
        columns: Arc<Vec<FieldInfo>>,
        sender: Sender<Vec<DataRow>>,
    ) -> Result<Option<u64>> {
        let outcome = match planned.work {
            Work::Statement(statement) => self.session.execute(*statement).await?,
            Work::CatalogQuery(query) => Outcome::Rows(gbm_sql::execute_query(query.0, &query.1).await?),
        };
        match outcome {
            Outcome::Rows(batches) => self.send_rows(batches, columns, sender).await.map(|()| None),
            Outcome::Count(n_rows) => Ok(Some(n_rows)),
            Outcome::Nothing => Ok(None),
        }
    }

    async fn send_rows(
        &self,
        mut batches: SendableRecordBatchStream,
        columns: Arc<Vec<FieldInfo>>,
        sender: Sender<Vec<DataRow>>,
    ) -> Result<()> {
        let zone = self.settings.get("timezone")?;
        let mut encoder = DataRowEncoder::new(columns.clone());
        while let Some(batch) = batches.try_next().await? {
            let encodable = EncodableBatch::convert(&batch, &columns, &zone)?;
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            for row in 0..batch.num_rows() {
                let encoded = encodable.encode(row, &mut encoder)?;
                bytes += encoded.data.len();
                chunk.push(encoded);
                if bytes >= CHUNK_BYTES || row + 1 == batch.num_rows() {
                    sender
                        .send(std::mem::take(&mut chunk))
                        .await
                        .map_err(|_| sql_error(SqlState::QUERY_CANCELED, "the client has left"))?;
                    bytes = 0;
                }
            }
        }
        Ok(())
    }
}

/// Fails if a plan node uses a file outside the root folder, or changes a setting that only the set-up may change.
fn check_allowed(node: &LogicalPlan, root: &Root, state: &SessionState) -> Result<()> {
    if let Some(location) = Destination::of_copy(node) {
        return root.check_path_or_url(&location, state);
    }
    match node {
        // DataFusion opens an unbounded table's file directly, which would bypass the root's object store.
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) if table.unbounded => {
            Err(sql_error(SqlState::INSUFFICIENT_PRIVILEGE, "a client cannot make an unbounded table"))
        }
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) => {
            table.locations.iter().try_for_each(|location| root.check_path_or_url(location, state))
        }
        LogicalPlan::Statement(PlanStatement::SetVariable(set)) => check_engine_setting(&set.variable, &set.value),
        LogicalPlan::Statement(PlanStatement::ResetVariable(reset)) => check_engine_setting(&reset.variable, ""),
        _ => Ok(()),
    }
}
