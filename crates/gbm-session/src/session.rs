//! Parses, plans and runs the statements of one user.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{LogicalPlan, Statement as PlanStatement};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use futures::{TryStreamExt, stream};
use gbm_database::Database;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::Step;
use parking_lot::Mutex;

use crate::attachments::Attachments;
use crate::catalog::catalogs::Catalogs;
use crate::catalog::open::Scope;
use crate::changes::run::Writer;
use crate::execution::large_values::limit_functions;
use crate::execution::memory::MemoryTuner;
use crate::planned::{PlannedStatement, PreparedStatements, Request, Work, no_prepared_statement};
use crate::report::monitor::QueryMonitor;
use crate::transaction::command::TransactionCommand;
use crate::transaction::open::OpenTransaction;
use crate::transaction::status::Transactions;

/// Whose statements a session runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The user of the shell, who may reach any file, object store or database.
    Shell,
    /// A server's set-up files, which may do the same.
    Setup,
    /// A server's client, who cannot attach a database or connect to an object store.
    Client,
}

/// What a statement gives.
pub enum Outcome {
    /// The rows of a query, which are computed as they are read.
    Rows(SendableRecordBatchStream),
    /// The number of rows that the statement has written or changed.
    Count(u64),
    Nothing,
}

/// A DataFusion session with the gbm functions, a database, files as tables, and attached databases.
///
/// It runs one statement at a time. The caller must tell its [`Self::transactions`] how each statement has ended.
pub struct Session {
    /// The settings and the functions. Each statement gets a copy, with catalogs of its own.
    ctx: SessionContext,
    role: Role,
    transactions: Transactions,
    attachments: Attachments,
    system_schemas: Arc<MemoryCatalogProvider>,
    prepared: Mutex<PreparedStatements>,
    monitor: Mutex<Arc<QueryMonitor>>,
    memory_tuner: Mutex<MemoryTuner>,
}

impl Session {
    /// Starts a session from [`default_state`](crate::default_state), or from a state that is connected to a cluster.
    pub fn start(
        mut state: SessionState,
        database: Arc<Database>,
        role: Role,
        monitor: Arc<QueryMonitor>,
    ) -> Result<Self> {
        let has_memory_limit = matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(_));
        state.config_mut().options_mut().catalog.create_default_catalog_and_schema = false;
        let session = Self {
            ctx: SessionContext::new_with_state(state),
            role,
            transactions: Transactions::new(database),
            attachments: Attachments::default(),
            system_schemas: Arc::default(),
            prepared: Mutex::default(),
            monitor: Mutex::default(),
            memory_tuner: Mutex::default(),
        };
        gbm_sql::register(&session.ctx)?;
        session.report_to(monitor)?;
        if has_memory_limit {
            session.tune_to_memory_limit()?;
        }
        Ok(session)
    }

    /// Starts a client's session, which shares this one's database and attached databases.
    pub fn start_client(&self, state: SessionState) -> Result<Self> {
        let client = Self::start(state, self.transactions.lasting.clone(), Role::Client, Arc::default())?;
        client.attachments.0.lock().clone_from(&self.attachments.0.lock());
        Ok(client)
    }

    /// Returns the session's settings and functions. It has none of the session's tables.
    pub fn context(&self) -> &SessionContext {
        &self.ctx
    }

    /// Returns a copy of the current settings.
    pub fn config(&self) -> SessionConfig {
        self.ctx.copied_config()
    }

    pub fn transactions(&self) -> &Transactions {
        &self.transactions
    }

    /// Returns the monitor that the session's statements report to.
    pub fn monitor(&self) -> Arc<QueryMonitor> {
        self.monitor.lock().clone()
    }

    /// Makes the statements that are planned from now on report to another monitor.
    pub fn report_to(&self, monitor: Arc<QueryMonitor>) -> Result<()> {
        *self.monitor.lock() = monitor.clone();
        datafusion_gbm::register_with_monitor(&self.ctx, monitor)
    }

    /// Returns the database's folder and the attached SQLite files.
    pub fn database_paths(&self) -> Vec<PathBuf> {
        let attached = Vec::from_iter(self.attachments.0.lock().values().filter_map(|attached| attached.file.clone()));
        self.transactions.lasting.folder().map(PathBuf::from).into_iter().chain(attached).collect()
    }

    /// Splits a script into statements and backslash commands.
    pub fn parse<'a>(&self, script: &'a str) -> Result<Vec<Step<'a>>> {
        gbm_sql::parse_script(script, &self.config().options().sql_parser.dialect)
    }

    /// Plans a statement on the tables as they are now.
    pub async fn plan(&self, request: Request) -> Result<PlannedStatement> {
        let ends_transaction = match &request.statement.syntax {
            Statement::Statement(statement) => TransactionCommand::from_syntax(statement)?.is_some(),
            _ => false,
        };
        if !ends_transaction {
            self.transactions.check_not_failed()?;
        }
        let scope = self.new_scope(&mut *self.transactions.open().await);
        let prepared = self.prepared.lock().clone();
        PlannedStatement::plan(request, scope, &prepared).await
    }

    /// Returns a state that has the tables of a statement which the caller plans by itself.
    pub async fn state_for(&self, statement: &Statement) -> Result<SessionState> {
        self.transactions.check_not_failed()?;
        let mut scope = self.new_scope(&mut *self.transactions.open().await);
        scope.open_tables(statement).await?;
        Ok(scope.state)
    }

    /// Runs a statement within the current transaction. If it fails, or its future is dropped, it changes nothing.
    pub async fn execute(&self, statement: PlannedStatement) -> Result<Outcome> {
        let is_query = statement.is_query();
        if !matches!(statement.work, Work::Transaction(_)) {
            self.transactions.check_not_failed()?;
        }
        if matches!(statement.work, Work::WriteFiles | Work::WriteAttached(_) | Work::Change(_))
            && self.transactions.modes().is_read_only == Some(true)
        {
            let message =
                format!("cannot execute {} in a read-only transaction", statement.tag().trim_end_matches(" 0"));
            return Err(sql_error(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        if let Work::Change(_) = statement.work {
            return Ok(self.change(statement).await?.map_or(Outcome::Nothing, Outcome::Count));
        }
        let PlannedStatement { plan, work, request, scope } = statement;
        match work {
            Work::Query => return Ok(Outcome::Rows(gbm_sql::execute_query(plan, &scope.state).await?)),
            Work::WriteFiles => {
                let _transaction = self.transactions.open().await;
                let rows = gbm_sql::execute_query(plan, &scope.state).await?;
                let (schema, batches) = (rows.schema(), rows.try_collect::<Vec<_>>().await?);
                if is_query {
                    return Ok(Outcome::Rows(Box::pin(RecordBatchStreamAdapter::new(
                        schema,
                        stream::iter(batches.into_iter().map(Ok)),
                    ))));
                }
                let counts = batches.iter().filter_map(|batch| batch.column(0).as_primitive_opt::<UInt64Type>());
                return Ok(Outcome::Count(counts.flat_map(|counts| counts.values()).sum()));
            }
            Work::WriteAttached(write) => {
                let n_rows = write.run(scope.state, &mut self.transactions.open().await.attached).await?;
                if let LogicalPlan::Dml(_) = plan {
                    return Ok(Outcome::Count(n_rows));
                }
            }
            Work::Change(_) => unreachable!("a change has been run above"),
            Work::Transaction(command) => self.transactions.run(command).await?,
            Work::Attach(_) if self.role == Role::Client => {
                let message = "only the server's set-up file may attach or detach a database";
                return Err(sql_error(SqlState::INSUFFICIENT_PRIVILEGE, message));
            }
            Work::Attach(command) => self.attachments.run(command, &scope.catalogs).await?,
            Work::Setting => {
                let changes_memory_limit = sets_memory_limit(&plan);
                self.ctx.execute_logical_plan(plan).await?;
                if changes_memory_limit {
                    self.tune_to_memory_limit()?;
                }
            }
            Work::SetTimeZone(zone) => gbm_sql::set_time_zone(&mut self.ctx.state_ref().write(), zone.as_deref())?,
            Work::Prepare(name) => _ = self.prepared.lock().insert(name, request.statement),
            Work::Deallocate(name) => {
                _ = self.prepared.lock().remove(&name).ok_or_else(|| no_prepared_statement(&name))?
            }
        }
        Ok(Outcome::Nothing)
    }

    /// Locks the places of a change, and runs it. If another transaction has changed them meanwhile, it plans again.
    async fn change(&self, mut statement: PlannedStatement) -> Result<Option<u64>> {
        let transaction = &mut *self.transactions.open().await;
        loop {
            let PlannedStatement { plan, work, request, scope } = statement;
            let Work::Change(change) = work else {
                return Err(sql_error(
                    SqlState::T_R_SERIALIZATION_FAILURE,
                    "another transaction has replaced the table. Try again",
                ));
            };
            let mut is_current = true;
            for place in change.places() {
                transaction.of(&place).lock(&place.key).await?;
                is_current &=
                    transaction.of(&place).catalog().agrees_with(scope.catalogs.catalog_of(&place), &place.key);
            }
            if is_current {
                let writer = Writer { scope: &scope, transaction, is_setup: self.role == Role::Setup };
                return writer.run(change, plan, &request.statement).await;
            }
            let prepared = self.prepared.lock().clone();
            statement = PlannedStatement::plan(request, self.new_scope(transaction), &prepared).await?;
        }
    }

    fn new_scope(&self, transaction: &mut OpenTransaction) -> Scope {
        let mut state = self.ctx.state();
        self.monitor().watch_statement(state.config_mut());
        let (names, attached) = (&state.config_options().catalog, self.attachments.0.lock());
        let catalogs = Catalogs {
            name: names.default_catalog.clone(),
            default_schema: names.default_schema.clone(),
            lasting: transaction.lasting.catalog(),
            temporary: transaction.temporary.catalog(),
            prefers_lasting: false,
            attached: attached
                .iter()
                .map(|(name, database)| (name.clone(), transaction.attached.current(database)))
                .collect(),
            system: self.system_schemas.clone(),
            opened: Default::default(),
        };
        Scope {
            state: transaction.files.prepare_statement(state),
            catalogs,
            may_connect: self.role != Role::Client,
            views: Vec::new(),
        }
    }

    fn tune_to_memory_limit(&self) -> Result<()> {
        let state = self.ctx.state_ref();
        self.memory_tuner.lock().apply(&mut state.write());
        let mut state = state.write();
        limit_functions(&mut state)
    }
}

impl Drop for Session {
    /// The system schemas refer to catalogs that refer back to them, and that cycle would never be freed.
    fn drop(&mut self) {
        for name in self.system_schemas.schema_names() {
            _ = self.system_schemas.deregister_schema(&name, true);
        }
    }
}

fn sets_memory_limit(plan: &LogicalPlan) -> bool {
    let variable = match plan {
        LogicalPlan::Statement(PlanStatement::SetVariable(set)) => &set.variable,
        LogicalPlan::Statement(PlanStatement::ResetVariable(reset)) => &reset.variable,
        _ => return false,
    };
    variable == "datafusion.runtime.memory_limit"
}
