//! The session: it runs statements, stops at the first that fails, and stops on Ctrl-C.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_gbm::Monitor;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Statement as Setting};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, lit};
use datafusion::sql::parser::Statement;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use datafusion_gbm::large::Settings;
use futures::StreamExt;
use tokio::task::JoinSet;

use crate::attach::{self, Write};
use crate::catalogs::Catalogs;
use crate::execution::{Kept, refuse_keys};
use crate::failure::Failure;
use crate::memory::Sharing;
use crate::output::Output;
use crate::script::{self, Step};
use crate::sql::zones;
use crate::stores::{self, Buckets};
use crate::watch::Watch;
use crate::{commands, notes, planning};

pub fn session_state(memory_limit: Option<usize>) -> Result<SessionState> {
    let mut config =
        SessionConfig::from_env()?.with_information_schema(true).with_option_extension(Settings::default());
    config.options_mut().format.null = "NULL".into();
    // By default a folder's list of files is kept for good, so a later query would miss the files added since.
    let mut runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
    if stores::has_own_server() {
        runtime = runtime.with_object_store_registry(Arc::new(Buckets::default()));
    }
    if let Some(limit) = memory_limit {
        runtime = runtime.with_memory_pool(Arc::new(GreedyMemoryPool::new(limit)));
    }
    let builder = SessionStateBuilder::new().with_default_features();
    Ok(builder.with_config(config).with_runtime_env(runtime.build_arc()?).build())
}

pub struct Shell {
    ctx: SessionContext,
    catalogs: Catalogs,
    watch: Arc<Watch>,
    sharing: Mutex<Sharing>,
    /// How many files are running within each other.
    pub depth: usize,
    pub printing: PrintOptions,
}

impl Shell {
    pub fn new(mut state: SessionState, watch: Arc<Watch>, format: PrintFormat, maxrows: MaxRows) -> Result<Self> {
        let is_limited = matches!(state.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(_));
        watch.install(state.config_mut());
        let (catalogs, ctx) = (Catalogs::new(&state)?, SessionContext::new_with_state(state));
        ctx.register_catalog_list(Arc::new(catalogs.clone()));
        planning::register(&ctx)?;
        datafusion_gbm::register_with_monitor(&ctx, watch.clone())?;
        let printing =
            PrintOptions { format, maxrows, quiet: true, color: false, instrumented_registry: Arc::default() };
        let shell = Self { ctx, catalogs, watch, sharing: Mutex::default(), depth: 0, printing };
        if is_limited {
            shell.share_memory();
        }
        Ok(shell)
    }

    pub fn session_state(&self) -> SessionState {
        self.ctx.state()
    }

    pub fn into_parts(self) -> (SessionState, Catalogs) {
        (self.ctx.state(), self.catalogs)
    }

    fn share_memory(&self) {
        self.sharing.lock().unwrap_or_else(PoisonError::into_inner).apply(&mut self.ctx.state_ref().write());
    }

    /// Runs a script up to its first failure. It breaks if the shell is to end.
    pub async fn run(&mut self, script: &str) -> Result<ControlFlow<()>, Failure> {
        for step in script::steps(script, &self.ctx.copied_config().options().sql_parser.dialect)? {
            match step {
                Step::Sql(statement, _) => self.run_statement(&statement).await?,
                Step::Command(command) if Box::pin(commands::run(self, command)).await?.is_break() => {
                    return Ok(ControlFlow::Break(()));
                }
                Step::Command(_) => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn run_statement(&self, statement: &Statement) -> Result<(), Failure> {
        let work = async {
            let state = self.ctx.state();
            if self.catalogs.attach_or_detach(statement).await? {
                return Ok(());
            }
            if let Some(zone) = zones::set_by(statement) {
                return zones::set(&mut self.ctx.state_ref().write(), zone.as_deref());
            }
            self.catalogs.refresh(statement, &state).await?;
            let statement = &stores::connect_all(statement, &state).await?;
            let plan = attach::plan(&self.catalogs, &state, statement).await?;
            match Write::of(&plan, statement, &self.catalogs, &state)? {
                Some(write) => self.write(write, matches!(plan, LogicalPlan::Dml(_))).await,
                None => self.execute(plan).await,
            }
        };
        // A cancelled statement may have left some.
        self.watch.messages.take();
        self.watch.set_cancelled(false);
        // A task of its own hears the signal even while this thread is inside a function.
        let (mut listener, watch) = (JoinSet::new(), self.watch.clone());
        listener.spawn(async move { tokio::signal::ctrl_c().await.map(|()| watch.set_cancelled(true)) });
        tokio::select! {
            biased;
            Some(Ok(Ok(()))) = listener.join_next() => Err(Failure::Interrupted),
            done = work => {
                // A warning about a file may explain an error, so it is told either way.
                notes::print(&self.watch.messages);
                done.map_err(|error| if self.watch.cancelled() { Failure::Interrupted } else { Failure::Error(error) })
            }
        }
    }

    /// Changes an attached database, and prints the number of rows if the statement `counts` them.
    async fn write(&self, write: Write, counts: bool) -> Result<()> {
        let count = tokio::select! {
            count = SpawnedTask::spawn(write.run(self.ctx.state())) => count.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??,
            never = self.watch.show() => never,
        };
        let row = LogicalPlanBuilder::empty(true).project([lit(count).alias("count")])?.build()?;
        if counts { self.print(row).await } else { Ok(()) }
    }

    /// Runs a plan and prints its result. If it fails, the file or table that it was to replace is as it was.
    async fn execute(&self, plan: LogicalPlan) -> Result<()> {
        refuse_keys(&plan)?;
        let (_kept, is_new_limit) = (Kept::new(&self.ctx, &plan).await, sets_memory_limit(&plan));
        self.print(plan).await?;
        if is_new_limit {
            self.share_memory();
        }
        Ok(())
    }

    /// Runs on a task of its own, so that this one is free to draw progress and to be dropped.
    async fn print(&self, plan: LogicalPlan) -> Result<()> {
        let is_listing =
            matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_));
        let mut progress = Box::pin(self.watch.show());
        let (mut task, ctx) = (JoinSet::new(), self.ctx.clone());
        // `CREATE TABLE ... AS` does all its work in this call.
        task.spawn(async move { ctx.execute_logical_plan(plan).await });
        let frame = tokio::select! {
            Some(frame) = task.join_next() => frame.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??,
            never = &mut progress => never,
        };
        if let LogicalPlan::EmptyRelation(empty) = frame.logical_plan()
            && empty.schema.fields().is_empty()
        {
            return Ok(());
        }
        let output = Output {
            format: self.printing.format,
            maxrows: if is_listing { MaxRows::Unlimited } else { self.printing.maxrows },
            options: self.ctx.copied_config().options().format.clone(),
            time_zone: self.ctx.copied_config().options().execution.time_zone.clone(),
        };
        output.print(detached(frame), progress).await
    }
}

fn sets_memory_limit(plan: &LogicalPlan) -> bool {
    let variable = match plan {
        LogicalPlan::Statement(Setting::SetVariable(set)) => &set.variable,
        LogicalPlan::Statement(Setting::ResetVariable(reset)) => &reset.variable,
        _ => return false,
    };
    variable == "datafusion.runtime.memory_limit"
}

/// A frame's rows, computed on another task.
fn detached(frame: DataFrame) -> SendableRecordBatchStream {
    let schema = frame.schema().inner().clone();
    let mut builder = RecordBatchReceiverStreamBuilder::new(schema, 1);
    let sender = builder.tx();
    builder.spawn(async move {
        let mut batches = frame.execute_stream().await?;
        while let Some(batch) = batches.next().await
            && sender.send(Ok(batch?)).await.is_ok()
        {}
        Ok(())
    });
    builder.build()
}
