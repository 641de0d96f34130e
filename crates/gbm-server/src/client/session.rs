//! Plans and runs one client's statements, and refuses those that a client may not run.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    DdlStatement, Expr, LogicalPlan, Statement as PlanStatement, WindowFunctionDefinition, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;
use gbm_attach::AttachedWrite;
use gbm_files::Destination;
use gbm_postgres_types::{SqlState, postgres_type, sql_error};
use gbm_session::{Catalogs, QueryMonitor, TableBackup, refuse_keys};
use gbm_sql::PathGuard;
use pgwire::api::Type;
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::messages::data::DataRow;
use tokio::sync::mpsc::Sender;

use super::rows::EncodableBatch;
use super::settings::{Settings, check_engine_setting};
use super::shared::Shared;
use super::syntax::{self, Parsed};
use super::{parameters, pg_catalog};
use crate::limits::root::Root;

/// Rows are passed to the connection in chunks of about this size.
const CHUNK_BYTES: usize = 64 << 10;

pub struct ClientSession {
    pub shared: Arc<Shared>,
    pub ctx: SessionContext,
    pub settings: Settings,
    catalogs: Catalogs,
    /// The session for queries of `pg_catalog`, which is built on first use.
    catalog_ctx: OnceLock<SessionContext>,
}

/// A statement that is ready to run.
pub struct Planned {
    pub plan: LogicalPlan,
    pub monitor: Arc<QueryMonitor>,
    statement: Statement,
    state: SessionState,
}

impl Planned {
    pub fn is_query(&self) -> bool {
        !matches!(self.plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Statement(_))
    }

    /// Returns Postgres' command tag for the statement, without the number of rows that ends it.
    pub fn tag(&self) -> &'static str {
        match &self.plan {
            plan if Destination::of_copy(plan).is_some() => "COPY",
            LogicalPlan::Dml(dml) if matches!(dml.op, WriteOp::Insert(_)) => "INSERT 0",
            LogicalPlan::Dml(dml) if dml.op == WriteOp::Update => "UPDATE",
            LogicalPlan::Dml(_) => "DELETE",
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) => "CREATE VIEW",
            LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(_)) => "CREATE SCHEMA",
            LogicalPlan::Ddl(DdlStatement::DropTable(_)) => "DROP TABLE",
            LogicalPlan::Ddl(DdlStatement::DropView(_)) => "DROP VIEW",
            LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(_)) => "DROP SCHEMA",
            LogicalPlan::Ddl(_) => "CREATE TABLE",
            LogicalPlan::Statement(PlanStatement::Prepare(_)) => "PREPARE",
            LogicalPlan::Statement(PlanStatement::Deallocate(_)) => "DEALLOCATE",
            LogicalPlan::Statement(_) => "SET",
            _ => "SELECT",
        }
    }
}

impl ClientSession {
    /// Starts a session with the parameters that the client sent at login.
    ///
    /// Any database name is accepted, and becomes the session's name for the default catalog.
    pub fn start(shared: Arc<Shared>, startup_parameters: &HashMap<String, String>) -> Result<Self> {
        let database =
            startup_parameters.get("database").or(startup_parameters.get("user")).map_or("gbm", String::as_str);
        let catalogs = shared.catalogs.fork(database)?;
        let root = shared.root.clone();
        let path_guard = PathGuard(Box::new(move |location, state| root.check_path_or_url(location, state)));
        let mut config = shared.state.config().clone().with_create_default_catalog_and_schema(false);
        config.options_mut().catalog.default_catalog = database.into();
        config.set_extension(Arc::new(path_guard));
        let state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(config)
            .with_runtime_env(shared.stores.client_runtime(shared.state.runtime_env(), shared.root.clone())?)
            .with_catalog_list(Arc::new(catalogs.clone()))
            .build();
        let ctx = SessionContext::new_with_state(state);
        gbm_sql::register(&ctx)?;
        let settings = Settings::from_startup(startup_parameters, &ctx)?;
        pg_catalog::register_functions(&ctx, &settings);
        Ok(Self { shared, ctx, settings, catalogs, catalog_ctx: OnceLock::new() })
    }

    pub fn parse(&self, sql: &str) -> Result<Vec<Parsed>> {
        syntax::parse(sql, &self.shared.state.config_options().sql_parser.dialect)
    }

    /// Returns each parameter's type: the declared one, or else the one that the statement implies, or else text.
    pub async fn parameter_types(&self, parsed: &Parsed, declared: &[Option<Type>]) -> Vec<Type> {
        let planned = if declared.contains(&None) { self.plan(parsed, declared, Vec::new()).await.ok() } else { None };
        let inferred = planned.and_then(|planned| parameters::infer_types(&planned.plan).ok()).unwrap_or_default();
        let inferred_type = |index: usize| inferred.get(&format!("${}", index + 1))?.as_ref().map(postgres_type);
        let choose = |(index, declared): (usize, &Option<Type>)| {
            declared.clone().or_else(|| inferred_type(index)).unwrap_or(Type::TEXT)
        };
        declared.iter().enumerate().map(choose).collect()
    }

    /// Plans a statement and checks that the client may run it. If `values` is empty, the plan keeps its placeholders.
    pub async fn plan(&self, parsed: &Parsed, types: &[Option<Type>], values: Vec<ScalarValue>) -> Result<Planned> {
        if let Statement::CopyTo(copy) = &parsed.statement
            && copy.target.eq_ignore_ascii_case("stdout")
        {
            return Err(sql_error(SqlState::FEATURE_NOT_SUPPORTED, "COPY writes only files. Use SELECT"));
        }
        let statement = parameters::cast_placeholders(parsed.statement.clone(), types, &values);
        // Each statement gets a new monitor, so a cancelled statement stays cancelled after the next one has started.
        let monitor = Arc::new(QueryMonitor::default());
        monitor.receive_file_warnings(self.ctx.state_ref().write().config_mut());
        datafusion_gbm::register_with_monitor(&self.ctx, monitor.clone())?;
        let state = if parsed.is_catalog { self.catalog_state()? } else { self.ctx.state() };
        self.catalogs.refresh(&statement, &state).await?;
        let mut plan = if !parsed.is_catalog {
            gbm_attach::plan(&self.catalogs, &state, &statement).await?
        } else if let Some(empty) = pg_catalog::plan_if_empty(&statement) {
            empty
        } else {
            state.statement_to_plan(statement.clone()).await?
        };
        if !values.is_empty() {
            plan = plan.with_param_values(values)?;
        }
        if let LogicalPlan::Statement(PlanStatement::Execute(_)) = plan {
            plan = self.ctx.execute_logical_plan(plan).await?.into_unoptimized_plan();
        }
        plan.apply(|node| check_allowed(node, &self.shared.root, &state).map(|()| TreeNodeRecursion::Continue))?;
        Ok(Planned { plan: rebind_gbm_functions(plan, &self.ctx.state())?, monitor, statement, state })
    }

    fn catalog_state(&self) -> Result<SessionState> {
        if let Some(ctx) = self.catalog_ctx.get() {
            return Ok(ctx.state());
        }
        let ctx = pg_catalog::build_context(&self.ctx.state(), &self.catalogs, &self.settings)?;
        Ok(self.catalog_ctx.get_or_init(|| ctx).state())
    }

    /// Runs a statement. A query sends its rows to `sender`. Any other statement returns the number of rows that it
    /// changed, if it counts them.
    pub async fn run(
        &self,
        planned: Planned,
        columns: Arc<Vec<FieldInfo>>,
        sender: Sender<Vec<DataRow>>,
    ) -> Result<Option<u64>> {
        self.shared.table_memory.release_dropped();
        if !planned.is_query() {
            return self.run_change(planned).await;
        }
        let mut batches = DataFrame::new(planned.state, planned.plan).execute_stream().await?;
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
        Ok(None)
    }

    async fn run_change(&self, Planned { plan, statement, state, .. }: Planned) -> Result<Option<u64>> {
        let returns_count = matches!(plan, LogicalPlan::Dml(_));
        if let Some(write) = AttachedWrite::from_plan(&plan, &statement, &self.catalogs, &state)? {
            let n_rows = write.run(state).await?;
            return Ok(returns_count.then_some(n_rows));
        }
        refuse_keys(&plan)?;
        // An in-memory table needs no backup, because its new rows are collected before the old table is dropped.
        let is_external = matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateExternalTable(_)));
        let _backup = if is_external { TableBackup::take(&self.ctx, &plan).await } else { None };
        let batches = self.shared.table_memory.run(plan, &self.ctx).await?;
        let count_columns =
            batches.iter().filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
        Ok(returns_count.then(|| count_columns.flat_map(|counts| counts.values()).sum()))
    }
}

impl Drop for ClientSession {
    fn drop(&mut self) {
        self.catalogs.close();
        self.shared.table_memory.release_dropped();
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

/// Replaces each gbm function in a plan with the one in `state`, which reports to the current statement's monitor.
///
/// The functions in a view or a prepared plan still report to the monitor of the statement that created them.
fn rebind_gbm_functions(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let replace = |mut expr: Expr| {
        match &mut expr {
            Expr::ScalarFunction(call) if call.name().starts_with("gbm_") => call.func = state.udf(call.name())?,
            Expr::AggregateFunction(call) if call.func.name().starts_with("gbm_") => {
                call.func = state.udaf(call.func.name())?
            }
            Expr::WindowFunction(call) if call.fun.name().starts_with("gbm_") => {
                call.fun = WindowFunctionDefinition::AggregateUDF(state.udaf(call.fun.name())?)
            }
            _ => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::yes(expr))
    };
    Ok(plan.transform_up_with_subqueries(|node| node.map_expressions(|expr| expr.transform_up(replace)))?.data)
}
