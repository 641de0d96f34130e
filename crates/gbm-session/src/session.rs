//! Parses, plans and runs the statements of one user.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Statement as PlanStatement};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, lit};
use datafusion::sql::parser::Statement;
use futures::StreamExt;
use gbm_attach::AttachedWrite;
use gbm_sql::Step;
use parking_lot::Mutex;

use crate::catalog::catalogs::Catalogs;
use crate::execution::memory::MemoryTuner;
use crate::execution::safeguards::{TableBackup, refuse_keys};
use crate::report::monitor::QueryMonitor;
use crate::stores;

/// A DataFusion session with the gbm functions, files as tables, and attached databases.
///
/// It runs one statement at a time, and may reach any file, object store or database.
pub struct Session {
    ctx: SessionContext,
    catalogs: Catalogs,
    monitor: Arc<QueryMonitor>,
    memory_tuner: Mutex<MemoryTuner>,
}

/// A statement that is ready for [`Session::execute`].
pub struct PlannedStatement(Work);

enum Work {
    /// The statement took effect while it was planned.
    Done,
    /// A change to an attached database. An `INSERT` returns its number of rows, but `CREATE` and `DROP` do not.
    Write { write: Box<AttachedWrite>, returns_count: bool },
    /// A plan for DataFusion to run.
    Plan(Box<LogicalPlan>),
}

impl PlannedStatement {
    /// Returns whether the statement is `EXPLAIN` or `DESCRIBE`.
    pub fn is_description(&self) -> bool {
        let Work::Plan(plan) = &self.0 else { return false };
        matches!(**plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_))
    }
}

impl Session {
    /// Starts a session from [`default_state`](crate::default_state), or from a state that is connected to a cluster.
    pub fn start(mut state: SessionState, monitor: Arc<QueryMonitor>) -> Result<Self> {
        let has_memory_limit = matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(_));
        monitor.receive_file_warnings(state.config_mut());
        let catalogs = Catalogs::new(&state)?;
        let ctx = SessionContext::new_with_state(state);
        ctx.register_catalog_list(Arc::new(catalogs.clone()));
        gbm_sql::register(&ctx)?;
        datafusion_gbm::register_with_monitor(&ctx, monitor.clone())?;
        let session = Self { ctx, catalogs, monitor, memory_tuner: Mutex::default() };
        if has_memory_limit {
            session.tune_to_memory_limit();
        }
        Ok(session)
    }

    /// Returns a copy of the current state.
    pub fn state(&self) -> SessionState {
        self.ctx.state()
    }

    /// Returns a copy of the current settings.
    pub fn config(&self) -> SessionConfig {
        self.ctx.copied_config()
    }

    /// Returns the session's tables and attached databases.
    pub fn catalogs(&self) -> &Catalogs {
        &self.catalogs
    }

    /// Returns the monitor that the session's statements report to.
    pub fn monitor(&self) -> &Arc<QueryMonitor> {
        &self.monitor
    }

    /// Splits a script into statements and backslash commands.
    pub fn parse<'a>(&self, script: &'a str) -> Result<Vec<Step<'a>>> {
        gbm_sql::parse_script(script, &self.config().options().sql_parser.dialect)
    }

    /// Plans a statement. `ATTACH`, `DETACH` and `SET TIME ZONE` have no plan, so they take effect here.
    pub async fn plan(&self, statement: &Statement) -> Result<PlannedStatement> {
        if self.catalogs.attach_or_detach(statement).await? {
            return Ok(PlannedStatement(Work::Done));
        }
        if let Some(zone) = gbm_sql::time_zone_set_by(statement) {
            gbm_sql::set_time_zone(&mut self.ctx.state_ref().write(), zone.as_deref())?;
            return Ok(PlannedStatement(Work::Done));
        }
        let state = self.ctx.state();
        self.catalogs.refresh(statement, &state).await?;
        let statement = stores::connect_all(statement, &state).await?;
        let plan = gbm_attach::plan(&self.catalogs, &state, &statement).await?;
        Ok(PlannedStatement(match AttachedWrite::from_plan(&plan, &statement, &self.catalogs, &state)? {
            Some(write) => Work::Write { write: Box::new(write), returns_count: matches!(plan, LogicalPlan::Dml(_)) },
            None => Work::Plan(Box::new(plan)),
        }))
    }

    /// Runs a statement, and returns its rows if it has a result. `COPY` and `INSERT` end only once that is read.
    ///
    /// The work runs on other tasks, so the caller stays responsive. Dropping the future or the stream aborts the work.
    /// If the statement fails, the file or table that it was to replace is unchanged.
    pub async fn execute(&self, statement: PlannedStatement) -> Result<Option<SendableRecordBatchStream>> {
        match statement.0 {
            Work::Done => Ok(None),
            Work::Plan(plan) => self.execute_plan(*plan).await,
            Work::Write { write, returns_count } => {
                let n_rows = run_on_task(write.run(self.ctx.state())).await?;
                if !returns_count {
                    return Ok(None);
                }
                self.execute_plan(LogicalPlanBuilder::empty(true).project([lit(n_rows).alias("count")])?.build()?).await
            }
        }
    }

    async fn execute_plan(&self, plan: LogicalPlan) -> Result<Option<SendableRecordBatchStream>> {
        refuse_keys(&plan)?;
        let _backup = TableBackup::take(&self.ctx, &plan).await;
        let changes_memory_limit = sets_memory_limit(&plan);
        let ctx = self.ctx.clone();
        // `CREATE TABLE ... AS` does all its work in this call. A query runs only when its frame is read.
        let frame = run_on_task(async move { ctx.execute_logical_plan(plan).await }).await?;
        if changes_memory_limit {
            self.tune_to_memory_limit();
        }
        let has_no_result =
            matches!(frame.logical_plan(), LogicalPlan::EmptyRelation(empty) if empty.schema.fields().is_empty());
        Ok((!has_no_result).then(|| stream_from_task(frame)))
    }

    fn tune_to_memory_limit(&self) {
        self.memory_tuner.lock().apply(&mut self.ctx.state_ref().write());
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

/// Runs `work` on another task, which is aborted if this future is dropped. A panic becomes an error.
async fn run_on_task<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn(work).await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

/// Returns the rows of a frame, which another task computes.
fn stream_from_task(frame: DataFrame) -> SendableRecordBatchStream {
    let schema = frame.schema().inner().clone();
    let mut builder = RecordBatchReceiverStreamBuilder::new(schema, 1);
    let sender = builder.tx();
    builder.spawn(async move {
        let mut batches = frame.execute_stream().await?;
        while let Some(batch) = batches.next().await {
            if sender.send(Ok(batch?)).await.is_err() {
                break;
            }
        }
        Ok(())
    });
    builder.build()
}
