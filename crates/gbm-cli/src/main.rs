//! `gbm`: a SQL shell with gradient boosting built in, a server of it, the roles of a cluster, and an importer of models.

mod attach;
mod catalogs;
mod cells;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod depth;
mod execution;
mod failure;
mod import;
mod memory;
mod notes;
mod output;
mod passwords;
mod planning;
mod refusals;
mod repl;
mod root;
mod script;
mod serve;
mod shell;
mod sql;
mod stores;
mod terminal;
mod watch;
mod wire;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use datafusion::error::Result;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;

use crate::failure::Failure;
use crate::shell::Shell;
use crate::watch::Watch;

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
    /// How to print results
    #[arg(long, value_enum, default_value_t = PrintFormat::Table)]
    format: PrintFormat,
    /// The most rows to show in a table, or `inf`. The other formats print every row
    #[arg(long, default_value = "40", value_name = "ROWS")]
    maxrows: MaxRows,
    /// Spill to disk, or fail with an error, rather than hold more than this: 500M, 8G
    #[arg(short, long, value_name = "SIZE", value_parser = memory::parse_size)]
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
    /// Answer psql, DBeaver and other clients of Postgres. The password is GBM_PASSWORD, or is made and printed
    Serve(serve::Serve),
    /// Run the scheduler of a cluster. It has no authentication
    #[cfg(feature = "cluster")]
    Scheduler(cluster::Scheduler),
    /// Run an executor of a cluster. It has no authentication
    #[cfg(feature = "cluster")]
    Executor(cluster::Executor),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = std::thread::Builder::new().stack_size(depth::STACK_BYTES).spawn(|| run_to_the_end(cli));
    let outcome = outcome.map_err(|error| Failure::Error(error.into()));
    let outcome = outcome.and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn run_to_the_end(cli: Cli) -> Result<(), Failure> {
    let runtime = depth::runtime()?;
    let outcome = runtime.block_on(run(cli));
    runtime.block_on(attach::wait_for_cancel_requests());
    runtime.block_on(gbm_files::wait_for_cleanup());
    // Dropping the runtime would wait for the tasks of a cancelled query.
    runtime.shutdown_background();
    outcome
}

async fn run(cli: Cli) -> Result<(), Failure> {
    match cli.tool {
        None => run_shell(cli.shell).await,
        Some(Tool::Import(import)) => Ok(import.run().await?),
        Some(Tool::Serve(serve)) => serve.run().await,
        #[cfg(feature = "cluster")]
        Some(Tool::Scheduler(scheduler)) => Ok(scheduler.run().await?),
        #[cfg(feature = "cluster")]
        Some(Tool::Executor(executor)) => Ok(executor.run().await?),
    }
}

async fn run_shell(args: ShellArgs) -> Result<(), Failure> {
    let mut scripts = args.file.iter().map(|path| script::read(path)).collect::<Result<Vec<_>>>()?;
    scripts.extend(args.command);
    if scripts.is_empty() && !io::stdin().is_terminal() {
        scripts.push(io::read_to_string(io::stdin()).map_err(|error| Failure::Error(error.into()))?);
    }

    let (state, watch) = (shell::session_state(args.memory_limit)?, Arc::new(Watch::default()));
    #[cfg(feature = "cluster")]
    let state = match args.cluster {
        Some(scheduler) => cluster::connect(&scheduler, state, watch.clone()).await?,
        None => state,
    };
    let mut shell = Shell::new(state, watch, args.format, args.maxrows)?;
    if scripts.is_empty() {
        return repl::run(&mut shell).await;
    }
    for script in scripts {
        if shell.run(&script).await?.is_break() {
            break;
        }
    }
    Ok(())
}
