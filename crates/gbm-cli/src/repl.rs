//! The interactive loop. A statement that fails or is cancelled leaves the session as it was.

use std::time::Instant;

use datafusion::error::DataFusionError;
use datafusion_cli::helper::CliHelper;
use gbm_session::may_hold_secret;
use rustyline::Editor;
use rustyline::error::ReadlineError;

use crate::failure::Failure;
use crate::shell::Shell;

pub async fn run(shell: &mut Shell) -> Result<(), Failure> {
    let external = |error: ReadlineError| DataFusionError::External(error.into());
    let mut editor = Editor::new().map_err(external)?;
    // Errors of the history file are ignored, so that the shell also works with a read-only home folder.
    let history = std::env::home_dir().unwrap_or_default().join(".gbm_history");
    editor.load_history(&history).ok();
    println!("gbm {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    loop {
        // A `SET` statement may have changed the dialect.
        editor.set_helper(Some(CliHelper::new(&shell.session.config().options().sql_parser.dialect, false)));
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
