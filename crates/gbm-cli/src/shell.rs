//! Runs scripts in a session and prints their results. A script stops at its first failure, or on Ctrl-C.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_gbm::Monitor;
use datafusion::common::{exec_datafusion_err, exec_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use gbm_session::Session;
use gbm_sql::{ParsedStatement, Step};
use tokio::task::JoinSet;

use crate::commands::{self, Command};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::{progress, tasks};

/// The limit on scripts that run other scripts with `\i`.
const MAX_SCRIPT_DEPTH: usize = 16;

pub fn read_script(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))
}

pub struct Shell {
    pub session: Arc<Session>,
    /// The canonical paths of the files that `\i` has run.
    pub included_files: Vec<PathBuf>,
    /// The number of `\i` commands that are running.
    script_depth: usize,
    print_options: PrintOptions,
}

impl Shell {
    pub fn new(session: Session, format: PrintFormat, maxrows: MaxRows) -> Self {
        let print_options =
            PrintOptions { format, maxrows, quiet: true, color: false, instrumented_registry: Arc::default() };
        Self { session: Arc::new(session), included_files: Vec::new(), script_depth: 0, print_options }
    }

    /// Runs a script up to its first failure. Returns `Break` if the script quits the shell.
    pub async fn run_script(&mut self, script: &str) -> Result<ControlFlow<()>, Failure> {
        for step in self.session.parse(script)? {
            match step {
                Step::Sql(statement) => self.run_statement(*statement).await?,
                Step::Command(command) => {
                    if Box::pin(self.run_command(command)).await?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Runs a backslash command, given without its backslash. Returns `Break` if the command quits the shell.
    pub async fn run_command(&mut self, command: &str) -> Result<ControlFlow<()>, Failure> {
        match Command::parse(command)? {
            Command::Sql(sql) => return self.run_script(&sql).await,
            Command::Include(path) => return self.include(path).await,
            Command::DescribeFunction(name) => commands::describe_function(&self.session.context().state(), name),
            Command::SetFormat(format) => format.execute(&mut self.print_options)?,
            Command::Help => println!("{}", commands::HELP),
            Command::Quit => return Ok(ControlFlow::Break(())),
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn include(&mut self, path: &str) -> Result<ControlFlow<()>, Failure> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            let error =
                plan_datafusion_err!("{path} lies within {MAX_SCRIPT_DEPTH} other scripts. Does it run itself?");
            return Err(error.into());
        }
        let script = read_script(path.as_ref())?;
        self.included_files.extend(Path::new(path).canonicalize());
        self.script_depth += 1;
        let outcome = self.run_script(&script).await;
        self.script_depth -= 1;
        outcome
    }

    /// Runs a statement until it ends or the user presses Ctrl-C.
    async fn run_statement(&self, statement: ParsedStatement) -> Result<(), Failure> {
        let monitor = self.session.monitor();
        monitor.reset();
        // A separate task listens for Ctrl-C, so that the signal cancels training even while this thread is busy.
        let (mut listener, to_cancel) = (JoinSet::new(), monitor.clone());
        listener.spawn(async move { tokio::signal::ctrl_c().await.map(|()| to_cancel.cancel()) });
        let outcome = tokio::select! {
            biased;
            Some(Ok(Ok(()))) = listener.join_next() => Err(Failure::Interrupted),
            outcome = self.execute_and_print(statement) => {
                // A warning about a file may explain an error, so notes are printed after a failure too.
                output::print_notes(&monitor.take_notes());
                outcome.map_err(|error| if monitor.cancelled() { Failure::Interrupted } else { Failure::Error(error) })
            }
        };
        outcome.inspect_err(|_| self.session.transactions().fail())
    }

    /// Fails if changes are about to be lost because their `BEGIN` has had no `COMMIT`.
    pub async fn check_all_committed(&self) -> Result<()> {
        if self.session.transactions().has_uncommitted_changes().await {
            return exec_err!("BEGIN has no COMMIT, so the changes since then are rolled back");
        }
        Ok(())
    }

    async fn execute_and_print(&self, statement: ParsedStatement) -> Result<()> {
        let planned = self.session.plan(statement.into()).await?;
        let maxrows = if planned.is_description() { MaxRows::Unlimited } else { self.print_options.maxrows };
        let monitor = self.session.monitor();
        let mut progress = Box::pin(progress::show(&monitor));
        let rows = tokio::select! {
            rows = tasks::execute(self.session.clone(), planned) => rows?,
            never = &mut progress => never,
        };
        let Some(rows) = rows else { return Ok(()) };
        let config = self.session.config();
        let output = Output {
            format: self.print_options.format,
            maxrows,
            options: config.options().format.clone(),
            time_zone: config.options().execution.time_zone.clone(),
        };
        output.print(rows, progress).await
    }
}
