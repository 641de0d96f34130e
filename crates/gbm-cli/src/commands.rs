//! The backslash commands, at the prompt and in scripts.

use std::ops::ControlFlow;

use datafusion::common::plan_datafusion_err;
use datafusion_cli::command::OutputFormat;

use crate::failure::Failure;
use crate::script;
use crate::shell::Shell;

const MOST_DEPTH: usize = 16;

const TABLES: &str = "
    SELECT concat(nullif(table_schema, 'public') || '.', table_name) AS table_name
    FROM information_schema.tables WHERE table_schema != 'information_schema' ORDER BY 1";

const HELP: &str = r"End a statement with a semicolon. Query a file by its path: SELECT * FROM 'sales.csv';
  \d [TABLE]           list the tables, or a table's columns
  \h [FUNCTION]        list the gbm functions, or describe a function
  \i FILE              run the statements in a file
  \pset format NAME    print as table, csv, tsv, json or nd-json
  \q                   quit";

/// Runs a command, given without its backslash. It breaks if the shell is to end.
pub async fn run(shell: &mut Shell, command: &str) -> Result<ControlFlow<()>, Failure> {
    let command = command.trim();
    let (name, argument) = command.split_once(' ').map_or((command, ""), |(name, rest)| (name, rest.trim()));
    match (name, argument) {
        ("d", "") => {
            return shell.run(TABLES).await;
        }
        ("d", table) => return shell.run(&format!("DESCRIBE {table}")).await,
        ("h", function) => describe_functions(shell, function),
        ("i", path) if shell.depth == MOST_DEPTH => {
            return Err(
                plan_datafusion_err!("{path} lies within {MOST_DEPTH} other scripts. Does it run itself?").into()
            );
        }
        ("i", path) => {
            let script = script::read(path.as_ref())?;
            shell.depth += 1;
            let outcome = shell.run(&script).await;
            shell.depth -= 1;
            return outcome;
        }
        ("pset", setting) => {
            let format: OutputFormat =
                setting.parse().map_err(|()| plan_datafusion_err!(r"write \pset format NAME"))?;
            format.execute(&mut shell.printing)?;
        }
        ("q", _) => return Ok(ControlFlow::Break(())),
        ("?", _) => println!("{HELP}"),
        _ => return Err(plan_datafusion_err!("there is no command \\{name}. {HELP}").into()),
    }
    Ok(ControlFlow::Continue(()))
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
