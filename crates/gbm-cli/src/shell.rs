//! The session: it runs statements, stops at the first that fails, and stops on Ctrl-C.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_gbm::Monitor;
use async_trait::async_trait;
#[cfg(feature = "cluster")]
use ballista_gbm::should_rerun;
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Statement as Setting};
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext, lit};
use datafusion::sql::parser::Statement;
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use datafusion_gbm::large::Settings;
use futures::StreamExt;
use tokio::task::JoinSet;

use crate::attach::Write;
use crate::catalogs::Catalogs;
use crate::draft::Drafts;
use crate::execution::{Kept, check_columns};
use crate::failure::Failure;
use crate::memory::Sharing;
use crate::output::Output;
use crate::script::{self, Step};
use crate::stores::{self, Buckets};
use crate::watch::Watch;
use crate::{commands, planning};

/// How often a statement runs before a cluster that keeps losing executors is given up.
const MOST_TRIES: usize = 3;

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
        state.config_mut().set_extension(watch.clone());
        let (catalogs, ctx) = (Catalogs::new(&state)?, SessionContext::new_with_state(state));
        ctx.register_catalog_list(Arc::new(catalogs.clone()));
        planning::register(&ctx)?;
        // It connects to the store of any URL that a query names.
        let with_stores = DynamicObjectStoreCatalog::new(ctx.state().catalog_list().clone(), ctx.state_weak_ref());
        ctx.register_catalog_list(Arc::new(with_stores));
        datafusion_gbm::register_with_monitor(&ctx, watch.clone())?;
        let printing =
            PrintOptions { format, maxrows, quiet: true, color: false, instrumented_registry: Arc::default() };
        let shell = Self { ctx, catalogs, watch, sharing: Mutex::default(), depth: 0, printing };
        if is_limited {
            shell.share_memory();
        }
        Ok(shell)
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
                Step::Sql(statement, text) => self.run_statement(&statement, text).await?,
                Step::Command(command) if Box::pin(commands::run(self, command)).await?.is_break() => {
                    return Ok(ControlFlow::Break(()));
                }
                Step::Command(_) => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn run_statement(&self, statement: &Statement, text: &str) -> Result<(), Failure> {
        let work = async {
            let state = self.ctx.state();
            if self.catalogs.attach_or_detach(statement).await? {
                return Ok(());
            }
            self.catalogs.refresh(statement, &state).await?;
            if names_a_store(statement) {
                return exec_from_commands(self, vec![text.into()], &self.printing).await;
            }
            let plan = crate::attach::plan(&self.catalogs, &state, statement).await?;
            match Write::of(&plan, statement, &self.catalogs, &state)? {
                Some(write) => self.write(write, matches!(plan, LogicalPlan::Dml(_))).await,
                None => self.execute(plan).await,
            }
        };
        self.watch.notes.clear();
        self.watch.set_cancelled(false);
        // A task of its own hears the signal even while this thread is inside a function.
        let (mut listener, watch) = (JoinSet::new(), self.watch.clone());
        listener.spawn(async move { tokio::signal::ctrl_c().await.map(|()| watch.set_cancelled(true)) });
        tokio::select! {
            biased;
            Some(Ok(Ok(()))) = listener.join_next() => Err(Failure::Interrupted),
            done = work => done.map(|()| self.watch.notes.print()).map_err(|error| match self.watch.cancelled() {
                true => Failure::Interrupted,
                false => Failure::Error(error),
            }),
        }
    }

    /// Changes an attached database, and prints the number of rows if the statement `counts` them.
    async fn write(&self, write: Write, counts: bool) -> Result<()> {
        let count = tokio::select! {
            count = SpawnedTask::spawn(write.run(self.ctx.state())) => count.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??,
            never = self.watch.show() => never,
        };
        let row = LogicalPlanBuilder::empty(true).project([lit(count).alias("count")])?.build()?;
        if counts { self.print(row, None).await } else { Ok(()) }
    }

    /// Runs a plan and prints its result. If it fails, the file or table that it was to replace is as it was.
    async fn execute(&self, plan: LogicalPlan) -> Result<()> {
        check_columns(&plan)?;
        let _kept = Kept::new(&self.ctx, &plan).await;
        let mut tries = 0;
        loop {
            tries += 1;
            let mut plan = plan.clone();
            let drafts = Drafts::redirect(&mut plan, &self.ctx.state())?;
            let may_have_written = drafts.is_none() && matches!(plan, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
            match self.print(plan, drafts).await {
                Err(error) if should_rerun(&error) && !may_have_written && tries < MOST_TRIES => {
                    eprintln!("An executor was lost. Running the statement again.");
                }
                Err(error) if should_rerun(&error) && !may_have_written => {
                    return exec_err!(
                        "the cluster lost an executor in each of {tries} tries. If they run out of memory, \
                         give them a lower --memory-limit or fewer --tasks"
                    );
                }
                outcome => break outcome?,
            }
        }
        if sets_memory_limit(&plan) {
            self.share_memory();
        }
        Ok(())
    }

    /// Runs on a task of its own, so that this one is free to draw progress and to be dropped.
    async fn print(&self, plan: LogicalPlan, drafts: Option<Drafts>) -> Result<()> {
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
        };
        let Some(drafts) = drafts else { return output.print(detached(frame), progress).await };
        // The count of rows is printed only once they are in their place.
        let rows = detached(frame);
        let (schema, count) =
            (rows.schema(), tokio::select! { count = collect(rows) => count?, never = progress => never });
        drafts.publish().await?;
        output.print(Box::pin(MemoryStream::try_new(count, schema, None)?), std::future::pending::<()>()).await
    }
}

/// Whether datafusion-cli must run the statement, to connect to standard input or to a store that [`Buckets`] lacks.
fn names_a_store(statement: &Statement) -> bool {
    let (places, options) = match statement {
        Statement::CreateExternalTable(table) => (&table.locations[..], &table.options),
        Statement::CopyTo(copy) => (std::slice::from_ref(&copy.target), &copy.options),
        _ => return false,
    };
    let is_known = stores::has_own_server() && !options.iter().any(|(key, _)| key.to_lowercase().starts_with("aws."));
    places.iter().any(|place| match place.split_once("://") {
        Some(("s3", _)) => !is_known,
        Some((scheme, _)) => scheme != "file",
        None => place.starts_with("/dev/") || place.starts_with("/proc/"),
    })
}

fn sets_memory_limit(plan: &LogicalPlan) -> bool {
    let variable = match plan {
        LogicalPlan::Statement(Setting::SetVariable(set)) => &set.variable,
        LogicalPlan::Statement(Setting::ResetVariable(reset)) => &reset.variable,
        _ => return false,
    };
    variable == "datafusion.runtime.memory_limit"
}

#[cfg(not(feature = "cluster"))]
fn should_rerun(_: &DataFusionError) -> bool {
    false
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

/// For the statements that datafusion-cli plans.
#[async_trait]
impl CliSessionContext for Shell {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.ctx.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.ctx.state()
    }

    fn register_object_store(&self, url: &url::Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.ctx.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.ctx.register_table_options_extension_from_scheme(scheme);
    }

    /// Prints the result here and leaves datafusion-cli none: it would hold every row, and show models as hex.
    async fn execute_logical_plan(&self, plan: LogicalPlan) -> Result<DataFrame> {
        self.execute(plan).await?;
        let local = SessionStateBuilder::new().build();
        Ok(DataFrame::new(local, LogicalPlanBuilder::empty(false).build()?))
    }
}
