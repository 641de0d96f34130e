//! The session: it runs statements, stops at the first that fails, and stops on Ctrl-C.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use arrow_gbm::Monitor;
use async_trait::async_trait;
#[cfg(feature = "cluster")]
use ballista_gbm::should_rerun;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::StreamExt;
use tokio::task::JoinSet;

use crate::draft::Draft;
use crate::memory;
use crate::output::Output;
use crate::watch::Watch;

pub enum Failure {
    Interrupted,
    Error(DataFusionError),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

impl Failure {
    /// Tells the user, and gives the code with which to exit.
    pub fn report(&self) -> ExitCode {
        let Self::Error(error) = self else {
            eprintln!("Cancelled.");
            return ExitCode::from(130);
        };
        let message = match error.find_root() {
            // The reader of a pipe, such as `head`, has seen enough.
            DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe => return ExitCode::from(141),
            // Around these, DataFusion adds only the name of the rule or the stage that was running.
            DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
            _ => error.strip_backtrace(),
        };
        eprintln!("Error: {message}");
        if message.contains("Resources exhausted") {
            eprintln!("{}", memory::ADVICE);
        }
        ExitCode::FAILURE
    }
}

pub fn read_script(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))
}

pub fn session_state(memory_limit: Option<usize>) -> Result<SessionState> {
    let mut config = SessionConfig::from_env()?.with_information_schema(true);
    config.options_mut().format.null = "NULL".into();
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(limit) = memory_limit {
        runtime = runtime.with_memory_pool(Arc::new(GreedyMemoryPool::new(limit)));
        memory::share(limit, config.options_mut());
    }
    let builder = SessionStateBuilder::new().with_default_features();
    Ok(builder.with_config(config).with_runtime_env(runtime.build_arc()?).build())
}

pub struct Shell {
    ctx: SessionContext,
    watch: Arc<Watch>,
    pub printing: PrintOptions,
}

impl Shell {
    pub fn new(state: SessionState, format: PrintFormat, maxrows: MaxRows) -> Result<Self> {
        let ctx = SessionContext::new_with_state(state).enable_url_table();
        let catalogs = DynamicObjectStoreCatalog::new(ctx.state().catalog_list().clone(), ctx.state_weak_ref());
        ctx.register_catalog_list(Arc::new(catalogs));
        let watch = Arc::new(Watch::default());
        datafusion_gbm::register_with_monitor(&ctx, watch.clone())?;
        let printing =
            PrintOptions { format, maxrows, quiet: true, color: false, instrumented_registry: Arc::default() };
        Ok(Self { ctx, watch, printing })
    }

    pub async fn run(&self, script: &str) -> Result<(), Failure> {
        let script = script.trim_start_matches('\u{feff}').to_owned();
        let work = exec_from_commands(self, vec![script], &self.printing);
        self.watch.set_cancelled(false);
        // A task of its own hears the signal even while this thread is inside a function.
        let (mut listener, watch) = (JoinSet::new(), self.watch.clone());
        listener.spawn(async move { tokio::signal::ctrl_c().await.map(|()| watch.set_cancelled(true)) });
        tokio::select! {
            biased;
            Some(Ok(Ok(()))) = listener.join_next() => Err(Failure::Interrupted),
            done = work => done.map_err(|error| match self.watch.cancelled() {
                true => Failure::Interrupted,
                false => Failure::Error(error),
            }),
        }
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
        };
        output.print(detached(frame), progress).await
    }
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

/// datafusion-cli parses and plans each statement, and connects to the object stores that it names.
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
    async fn execute_logical_plan(&self, mut plan: LogicalPlan) -> Result<DataFrame> {
        let draft = Draft::redirect(&mut plan)?;
        let mut outcome = self.print(plan.clone()).await;
        let may_have_written = draft.is_none() && matches!(plan, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
        while !may_have_written && outcome.as_ref().is_err_and(should_rerun) {
            eprintln!("An executor was lost. Running the statement again.");
            outcome = self.print(plan.clone()).await;
        }
        outcome?;
        draft.map(Draft::publish).transpose()?;
        let local = SessionStateBuilder::new().build();
        Ok(DataFrame::new(local, LogicalPlanBuilder::empty(false).build()?))
    }
}
