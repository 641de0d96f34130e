//! The interactive loop. A statement that fails or is cancelled leaves the session as it was.

use std::time::Instant;

use datafusion::error::DataFusionError;
use datafusion_cli::helper::CliHelper;
use rustyline::Editor;
use rustyline::error::ReadlineError;

use crate::commands;
use crate::failure::Failure;
use crate::passwords::may_hold_secret;
use crate::shell::Shell;

pub async fn run(shell: &mut Shell) -> Result<(), Failure> {
    let external = |error: ReadlineError| DataFusionError::External(error.into());
    let mut editor = Editor::new().map_err(external)?;
    // History is a convenience: a home folder that cannot be written must not stop the shell.
    let history = std::env::home_dir().unwrap_or_default().join(".gbm_history");
    editor.load_history(&history).ok();
    println!("gbm {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    loop {
        editor.set_helper(Some(CliHelper::new(&shell.session_state().config_options().sql_parser.dialect, false)));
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
            Some(command) => commands::run(shell, command).await,
            None => shell.run(&line).await.inspect(|_| println!("{:.3} s\n", started.elapsed().as_secs_f64())),
        };
        match outcome {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(failure) => _ = failure.report(),
        }
    }
}
