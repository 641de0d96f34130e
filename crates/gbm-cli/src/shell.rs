//! Runs scripts in a session and prints their results. A script stops at its first failure, or on Ctrl-C.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow_gbm::Monitor;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use gbm_session::Session;
use gbm_sql::Step;
use tokio::task::JoinSet;

use crate::commands::{self, Command};
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::progress;

/// The limit on scripts that run other scripts with `\i`.
const MAX_SCRIPT_DEPTH: usize = 16;

pub fn read_script(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))
}

pub struct Shell {
    pub session: Session,
    /// The number of `\i` commands that are running.
    script_depth: usize,
    print_options: PrintOptions,
}

impl Shell {
    pub fn new(session: Session, format: PrintFormat, maxrows: MaxRows) -> Self {
        let print_options =
            PrintOptions { format, maxrows, quiet: true, color: false, instrumented_registry: Arc::default() };
        Self { session, script_depth: 0, print_options }
    }

    /// Runs a script up to its first failure. Returns `Break` if the script quits the shell.
    pub async fn run_script(&mut self, script: &str) -> Result<ControlFlow<()>, Failure> {
        for step in self.session.parse(script)? {
            match step {
                Step::Sql(statement, _) => self.run_statement(&statement).await?,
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
            Command::DescribeFunction(name) => commands::describe_function(&self.session.state(), name),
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
        self.script_depth += 1;
        let outcome = self.run_script(&script).await;
        self.script_depth -= 1;
        outcome
    }

    /// Runs a statement until it ends or the user presses Ctrl-C.
    async fn run_statement(&self, statement: &Statement) -> Result<(), Failure> {
        let monitor = self.session.monitor();
        monitor.reset();
        // A separate task listens for Ctrl-C, so that the signal cancels training even while this thread is busy.
        let (mut listener, to_cancel) = (JoinSet::new(), monitor.clone());
        listener.spawn(async move { tokio::signal::ctrl_c().await.map(|()| to_cancel.cancel()) });
        tokio::select! {
            biased;
            Some(Ok(Ok(()))) = listener.join_next() => Err(Failure::Interrupted),
            outcome = self.execute_and_print(statement) => {
                // A warning about a file may explain an error, so notes are printed after a failure too.
                output::print_notes(&monitor.take_notes());
                outcome.map_err(|error| if monitor.cancelled() { Failure::Interrupted } else { Failure::Error(error) })
            }
        }
    }

    async fn execute_and_print(&self, statement: &Statement) -> Result<()> {
        let planned = self.session.plan(statement).await?;
        let maxrows = if planned.is_description() { MaxRows::Unlimited } else { self.print_options.maxrows };
        let mut progress = Box::pin(progress::show(self.session.monitor()));
        let rows = tokio::select! {
            rows = self.session.execute(planned) => rows?,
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
