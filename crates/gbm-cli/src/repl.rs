//! The interactive loop. A statement that fails or is cancelled leaves the session as it was.

use std::time::Instant;

use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::command::OutputFormat;
use datafusion_cli::helper::CliHelper;
use rustyline::Editor;
use rustyline::error::ReadlineError;

use crate::shell::{Failure, Shell, read_script};

const HELP: &str = r"End a statement with a semicolon. Query a file by its path: SELECT * FROM 'sales.csv';
  \d [TABLE]           list the tables, or a table's columns
  \h [FUNCTION]        list the gbm functions, or describe a function
  \i FILE              run the statements in a file
  \pset format NAME    print as table, csv, tsv, json or nd-json
  \q                   quit";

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
            Ok(line) if line.trim() == r"\q" => return Ok(()),
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(external(error).into()),
        };
        editor.add_history_entry(line.trim_end()).and_then(|_| editor.append_history(&history)).ok();
        let started = Instant::now();
        let outcome = match line.trim().strip_prefix('\\') {
            Some(command) => run_command(shell, command).await,
            None => shell.run(&line).await.map(|()| println!("{:.3} s\n", started.elapsed().as_secs_f64())),
        };
        if let Err(failure) = outcome {
            failure.report();
        }
    }
}

async fn run_command(shell: &mut Shell, command: &str) -> Result<(), Failure> {
    let (name, argument) = command.split_once(' ').map_or((command, ""), |(name, rest)| (name, rest.trim()));
    match (name, argument) {
        ("d", "") => {
            shell.run("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'").await?
        }
        ("d", table) => shell.run(&format!("DESCRIBE {table}")).await?,
        ("h", function) => describe_functions(shell, function),
        ("i", path) => shell.run(&read_script(path.as_ref())?).await?,
        ("pset", setting) => {
            let format: OutputFormat =
                setting.parse().map_err(|()| plan_datafusion_err!(r"write \pset format NAME"))?;
            format.execute(&mut shell.printing)?;
        }
        _ => println!("{HELP}"),
    }
    Ok(())
}

fn describe_functions(shell: &Shell, wanted: &str) {
    let state = shell.session_state();
    let scalars = state.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
    let aggregates = state.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
    let mut pages: Vec<_> = scalars.chain(aggregates).filter_map(|(name, page)| Some((name, page?))).collect();
    pages.sort_by_key(|&(name, _)| name);
    if let Some((_, page)) = pages.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
        println!("{}\n\n{}\n", page.syntax_example, page.description);
        page.arguments.iter().flatten().for_each(|(name, description)| println!("{name}: {description}"));
    } else {
        let ours = pages.iter().filter(|(name, _)| name.starts_with("gbm_"));
        ours.for_each(|(_, page)| println!("{}", page.syntax_example));
    }
}
