//! The interactive loop. A statement that fails or is cancelled leaves the session as it was.

use std::time::Instant;

use datafusion::error::DataFusionError;
use gbm_session::may_hold_secret;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Editor, Helper};

use crate::failure::Failure;
use crate::shell::Shell;

pub async fn run(shell: &mut Shell) -> Result<(), Failure> {
    let external = |error: ReadlineError| DataFusionError::External(error.into());
    let mut editor = Editor::new().map_err(external)?;
    editor.set_helper(Some(SqlHelper(FilenameCompleter::new())));
    // Errors of the history file are ignored, so that the shell also works with a read-only home folder.
    let history = std::env::home_dir().unwrap_or_default().join(".gbm_history");
    editor.load_history(&history).ok();
    println!("gbm {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    loop {
        let line = match editor.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(external(error).into()),
        };
        if !may_hold_secret(&line) {
            editor.add_history_entry(line.trim_end()).and_then(|_| editor.append_history(&history)).ok();
        }
        let started = Instant::now();
        let outcome = match line.trim().strip_prefix('\\') {
            Some(command) => shell.run_command(command).await,
            None => shell.run_script(&line).await.inspect(|_| println!("{:.3} s\n", started.elapsed().as_secs_f64())),
        };
        match outcome {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(failure) => _ = failure.report(),
        }
    }
}

/// Reads lines until they end with a semicolon, and completes the path of a file within quotes.
struct SqlHelper(FilenameCompleter);

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input().trim();
        let is_whole = input.starts_with('\\') || input.ends_with(';');
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, context: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let is_in_quotes = line[..position].matches('\'').count() % 2 == 1;
        if is_in_quotes { self.0.complete(line, position, context) } else { Ok((0, Vec::new())) }
    }
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Highlighter for SqlHelper {}

impl Helper for SqlHelper {}
