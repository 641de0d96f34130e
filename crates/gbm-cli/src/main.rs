//! The `gbm` program: a SQL shell with gradient boosting built in.
//!
//! Its subcommands import or export a model, serve Postgres clients, and run the roles of a cluster. This crate parses
//! the command line and does all the printing. `gbm-session` runs the SQL, and `gbm-server` answers the clients.

#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod export;
mod failure;
mod import;
mod output;
mod progress;
mod repl;
mod serve;
mod shell;
mod size;
mod tasks;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use datafusion::error::Result;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use gbm_session::{Database, QueryMonitor, Role, Session};

use crate::failure::Failure;
use crate::shell::{Shell, read_script};
use crate::size::parse_size;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A SQL shell with gradient boosting built in. With neither -c nor -f, it reads SQL from standard input.
#[derive(Parser)]
#[command(name = "gbm", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    tool: Option<Tool>,
    #[command(flatten)]
    shell: ShellArgs,
}

#[derive(Args)]
struct ShellArgs {
    /// Run these statements and exit. May be repeated; runs after any -f
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run the statements in this file and exit. May be repeated
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// Keep tables, views and models in this folder, which is made if need be. Without it, nothing is kept
    #[arg(long, value_name = "FOLDER")]
    database: Option<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t = PrintFormat::Table)]
    format: PrintFormat,
    /// The maximum number of rows to show in a table, or `inf`. The other formats print every row
    #[arg(long, default_value = "40", value_name = "ROWS")]
    maxrows: MaxRows,
    /// The memory limit, such as 500M or 8G. A query that needs more spills to disk or fails
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Run the queries on the cluster whose scheduler is at this address
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "memory_limit")]
    cluster: Option<cluster::Address>,
}

#[derive(Subcommand)]
enum Tool {
    /// Convert a LightGBM or XGBoost model to a model file
    Import(import::Import),
    /// Write the model in a model file as ONNX
    Export(export::Export),
    /// Serve psql, JDBC and other Postgres clients. If GBM_PASSWORD is not set, a random password is printed
    Serve(serve::Serve),
    /// Run the scheduler of a cluster. Beyond loopback, every role needs the same GBM_CLUSTER_SECRET
    #[cfg(feature = "cluster")]
    Scheduler(cluster::Scheduler),
    /// Run an executor of a cluster. Beyond loopback, every role needs the same GBM_CLUSTER_SECRET
    #[cfg(feature = "cluster")]
    Executor(cluster::Executor),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // The main thread's stack is too small for a deeply nested statement.
    let outcome = match std::thread::Builder::new().stack_size(gbm_sql::STACK_BYTES).spawn(|| run_and_clean_up(cli)) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(error.into()),
    };
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn run_and_clean_up(cli: Cli) -> Result<(), Failure> {
    let runtime = gbm_sql::build_runtime()?;
    let outcome = runtime.block_on(run(cli));
    runtime.block_on(gbm_session::wait_for_cleanup());
    // Dropping the runtime would wait for the tasks of a cancelled query. Idle threads still get the time to end, so
    // that they do not free memory while the process exits.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}

async fn run(cli: Cli) -> Result<(), Failure> {
    match cli.tool {
        None => run_shell(cli.shell).await,
        Some(Tool::Import(import)) => Ok(import.run().await?),
        Some(Tool::Export(export)) => Ok(export.run().await?),
        Some(Tool::Serve(serve)) => serve.run().await,
        #[cfg(feature = "cluster")]
        Some(Tool::Scheduler(scheduler)) => Ok(scheduler.run().await?),
        #[cfg(feature = "cluster")]
        Some(Tool::Executor(executor)) => Ok(executor.run().await?),
    }
}

async fn run_shell(args: ShellArgs) -> Result<(), Failure> {
    let mut scripts = args.file.iter().map(|path| read_script(path)).collect::<Result<Vec<_>>>()?;
    scripts.extend(args.command);
    if scripts.is_empty() && !io::stdin().is_terminal() {
        scripts.push(io::read_to_string(io::stdin())?);
    }

    let state = gbm_session::default_state(args.memory_limit)?;
    let monitor = Arc::new(QueryMonitor::default());
    #[cfg(feature = "cluster")]
    let state = match args.cluster {
        Some(scheduler) => cluster::connect(&scheduler, state, monitor.clone()).await?,
        None => state,
    };
    let database = args.database.as_deref().map(Database::open).transpose()?.unwrap_or_default();
    let mut shell =
        Shell::new(Session::start(state, Arc::new(database), Role::Shell, monitor)?, args.format, args.maxrows);
    if scripts.is_empty() {
        repl::run(&mut shell).await?;
    }
    for script in scripts {
        if shell.run_script(&script).await?.is_break() {
            break;
        }
    }
    Ok(shell.check_all_committed().await?)
}
