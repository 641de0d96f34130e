//! One client's session: it plans statements, refuses those that reach past the client's bounds, and runs them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    DdlStatement, Expr, LogicalPlan, Statement as Command, WindowFunctionDefinition, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;
use gbm_files::Destination;
use pgwire::api::Type;
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::messages::data::DataRow;
use tokio::sync::mpsc::Sender;

use super::settings::{Settings, check_engine_setting};
use super::syntax::{self, Parsed};
use super::{Server, parameters, pg_catalog};
use crate::attach::{self, Write};
use crate::catalogs::Catalogs;
use crate::execution::{Kept, refuse_keys};
use crate::failure::coded;
use crate::watch::Watch;
use crate::wire::{self, Rows};
use crate::{planning, root};

/// Rows go to the connection in parcels of about this size.
const PARCEL_BYTES: usize = 64 << 10;

pub struct Session {
    pub server: Arc<Server>,
    pub ctx: SessionContext,
    pub settings: Settings,
    pub catalogs: Catalogs,
    /// Made when it is first needed.
    catalog_ctx: OnceLock<SessionContext>,
}

/// A statement that is ready to run.
pub struct Planned {
    pub plan: LogicalPlan,
    pub watch: Arc<Watch>,
    statement: Statement,
    state: SessionState,
}

impl Planned {
    pub fn is_query(&self) -> bool {
        !matches!(self.plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Statement(_))
    }

    /// What Postgres calls it, before any count of rows.
    pub fn tag(&self) -> &'static str {
        match &self.plan {
            plan if Destination::of_copy(plan).is_some() => "COPY",
            LogicalPlan::Dml(own) if matches!(own.op, WriteOp::Insert(_)) => "INSERT 0",
            LogicalPlan::Dml(own) if own.op == WriteOp::Update => "UPDATE",
            LogicalPlan::Dml(_) => "DELETE",
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) => "CREATE VIEW",
            LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(_)) => "CREATE SCHEMA",
            LogicalPlan::Ddl(DdlStatement::DropTable(_)) => "DROP TABLE",
            LogicalPlan::Ddl(DdlStatement::DropView(_)) => "DROP VIEW",
            LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(_)) => "DROP SCHEMA",
            LogicalPlan::Ddl(_) => "CREATE TABLE",
            LogicalPlan::Statement(Command::Prepare(_)) => "PREPARE",
            LogicalPlan::Statement(Command::Deallocate(_)) => "DEALLOCATE",
            LogicalPlan::Statement(_) => "SET",
            _ => "SELECT",
        }
    }
}

impl Session {
    /// `login` is what the client sent as it logged in. Any name will do for the database.
    pub fn new(server: Arc<Server>, login: &HashMap<String, String>) -> Result<Self> {
        let database = login.get("database").or(login.get("user")).map_or("gbm", String::as_str);
        let (catalogs, mut config) = (server.catalogs.shared_as(database)?, server.state.config().clone());
        config.options_mut().catalog.default_catalog = database.into();
        let config = config.with_create_default_catalog_and_schema(false).with_extension(server.root.clone());
        let runtime = server.stores.confined(server.state.runtime_env(), server.root.clone())?;
        let builder = SessionStateBuilder::new().with_default_features().with_config(config).with_runtime_env(runtime);
        let ctx = SessionContext::new_with_state(builder.with_catalog_list(Arc::new(catalogs.clone())).build());
        planning::register(&ctx)?;
        let settings = Settings::new(login, &ctx)?;
        pg_catalog::register_functions(&ctx, &settings);
        Ok(Self { server, ctx, settings, catalogs, catalog_ctx: OnceLock::new() })
    }

    pub fn parse(&self, sql: &str) -> Result<Vec<Parsed>> {
        syntax::parse(sql, &self.server.state.config_options().sql_parser.dialect)
    }

    /// The type of each parameter: as the client gave it, or else as the statement uses it, or else text.
    pub async fn parameter_types(&self, parsed: &Parsed, given: &[Option<Type>]) -> Vec<Type> {
        let planned = if given.contains(&None) { self.plan(parsed, given, Vec::new()).await.ok() } else { None };
        let used = planned.and_then(|own| parameters::used_types(&own.plan).ok()).unwrap_or_default();
        let used = |place: usize| used.get(&format!("${}", place + 1))?.as_ref().map(wire::postgres_type);
        given.iter().enumerate().map(|(place, own)| own.clone().or_else(|| used(place)).unwrap_or(Type::TEXT)).collect()
    }

    /// With no values, the plan keeps its placeholders.
    pub async fn plan(&self, parsed: &Parsed, types: &[Option<Type>], values: Vec<ScalarValue>) -> Result<Planned> {
        if let Statement::CopyTo(copy) = &parsed.statement
            && copy.target.eq_ignore_ascii_case("stdout")
        {
            return Err(coded("0A000", "COPY writes only files. Use SELECT"));
        }
        let (statement, watch) =
            (parameters::typed(parsed.statement.clone(), types, &values), Arc::new(Watch::default()));
        // Each statement has a monitor of its own, so that one which is cancelled stays so.
        watch.install(self.ctx.state_ref().write().config_mut());
        datafusion_gbm::register_with_monitor(&self.ctx, watch.clone())?;
        let state = if parsed.is_catalog { self.catalog_state()? } else { self.ctx.state() };
        self.catalogs.refresh(&statement, &state).await?;
        let mut plan = match parsed.is_catalog.then(|| pg_catalog::nothing_for(&statement)) {
            Some(Some(nothing)) => nothing,
            Some(None) => state.statement_to_plan(statement.clone()).await?,
            None => attach::plan(&self.catalogs, &state, &statement).await?,
        };
        if !values.is_empty() {
            plan = plan.with_param_values(values)?;
        }
        if let LogicalPlan::Statement(Command::Execute(_)) = plan {
            plan = self.ctx.execute_logical_plan(plan).await?.into_unoptimized_plan();
        }
        plan.apply(|node| check(node, &state).map(|()| TreeNodeRecursion::Continue))?;
        Ok(Planned { plan: with_own_functions(plan, &self.ctx.state())?, watch, statement, state })
    }

    fn catalog_state(&self) -> Result<SessionState> {
        if let Some(ctx) = self.catalog_ctx.get() {
            return Ok(ctx.state());
        }
        let ctx = pg_catalog::context(&self.ctx.state(), &self.catalogs, &self.settings)?;
        Ok(self.catalog_ctx.get_or_init(|| ctx).state())
    }

    /// Sends a query's rows. For any other statement it gives the number of rows that it changed, if it has one.
    pub async fn run(
        &self,
        planned: Planned,
        columns: Arc<Vec<FieldInfo>>,
        rows: Sender<Vec<DataRow>>,
    ) -> Result<Option<u64>> {
        self.server.ledger.release_dropped();
        if !planned.is_query() {
            return self.change(planned).await;
        }
        let mut batches = DataFrame::new(planned.state, planned.plan).execute_stream().await?;
        let (mut encoder, zone) = (DataRowEncoder::new(columns.clone()), self.settings.get("timezone")?);
        while let Some(batch) = batches.try_next().await? {
            let (batch, mut parcel, mut bytes) = (Rows::new(&batch, &columns, &zone)?, Vec::new(), 0);
            for row in 0..batch.len() {
                let encoded = batch.encode(row, &mut encoder)?;
                bytes += encoded.data.len();
                parcel.push(encoded);
                if bytes >= PARCEL_BYTES || row + 1 == batch.len() {
                    rows.send(std::mem::take(&mut parcel)).await.map_err(|_| coded("57014", "the client has left"))?;
                    bytes = 0;
                }
            }
        }
        Ok(None)
    }

    async fn change(&self, Planned { plan, statement, state, .. }: Planned) -> Result<Option<u64>> {
        let counts = matches!(plan, LogicalPlan::Dml(_));
        if let Some(write) = Write::of(&plan, &statement, &self.catalogs, &state)? {
            return Ok(Some(write.run(state).await?).filter(|_| counts));
        }
        refuse_keys(&plan)?;
        let is_external = matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateExternalTable(_)));
        let _kept = if is_external { Kept::new(&self.ctx, &plan).await } else { None };
        let outcome = self.server.ledger.run(plan, &self.ctx).await?;
        let counted = outcome.iter().filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
        Ok(counts.then(|| counted.flat_map(|counts| counts.values()).sum()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.catalogs.close();
        self.server.ledger.release_dropped();
    }
}

fn check(node: &LogicalPlan, state: &SessionState) -> Result<()> {
    if let Some(place) = Destination::of_copy(node) {
        return root::check(&place, state);
    }
    match node {
        // DataFusion opens these without its object stores.
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) if table.unbounded => {
            Err(coded("42501", "a client cannot make an unbounded table"))
        }
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(table)) => {
            table.locations.iter().try_for_each(|place| root::check(place, state))
        }
        LogicalPlan::Statement(Command::SetVariable(set)) => check_engine_setting(&set.variable, &set.value),
        LogicalPlan::Statement(Command::ResetVariable(reset)) => check_engine_setting(&reset.variable, ""),
        _ => Ok(()),
    }
}

/// A view or a prepared plan holds functions that answer to the monitor of the statement that made it.
fn with_own_functions(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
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
