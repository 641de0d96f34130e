//! Parses the backslash commands, which work at the prompt and in scripts.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion_cli::command::OutputFormat;

const LIST_TABLES: &str = "
    SELECT concat(nullif(table_schema, 'public') || '.', table_name) AS table_name
    FROM information_schema.tables WHERE table_schema != 'information_schema' ORDER BY 1";

pub const HELP: &str = r"End a statement with a semicolon. Query a file by its path: SELECT * FROM 'sales.csv';
  \d [TABLE]           list the tables, or a table's columns
  \h [FUNCTION]        list the gbm functions, or describe a function
  \i FILE              run the statements in a file
  \pset format NAME    print as table, csv, tsv, json or nd-json
  \q                   quit";

pub enum Command<'a> {
    /// `\d`, as the SQL that it stands for.
    Sql(String),
    /// `\h`, with a function's name, which may be empty.
    DescribeFunction(&'a str),
    /// `\i`, with a script's path.
    Include(&'a str),
    SetFormat(OutputFormat),
    Help,
    Quit,
}

impl<'a> Command<'a> {
    /// Parses a command, given without its backslash.
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        let (name, argument) = text.split_once(' ').unwrap_or((text, ""));
        Ok(match (name, argument.trim()) {
            ("d", "") => Self::Sql(LIST_TABLES.into()),
            ("d", table) => Self::Sql(format!("DESCRIBE {table}")),
            ("h", function) => Self::DescribeFunction(function),
            ("i", path) => Self::Include(path),
            ("pset", setting) => {
                Self::SetFormat(setting.parse().map_err(|()| plan_datafusion_err!(r"write \pset format NAME"))?)
            }
            ("q", _) => Self::Quit,
            ("?", _) => Self::Help,
            _ => return plan_err!("there is no command \\{name}. {HELP}"),
        })
    }
}

/// Prints a function's documentation. If no function has that name, it lists the gbm functions.
pub fn describe_function(state: &SessionState, function_name: &str) {
    let scalars = state.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
    let aggregates = state.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
    let mut pages: Vec<_> = scalars.chain(aggregates).filter_map(|(name, page)| Some((name, page?))).collect();
    pages.sort_by_key(|&(name, _)| name);
    if let Some((_, page)) = pages.iter().find(|(name, _)| name.eq_ignore_ascii_case(function_name)) {
        println!("{}\n\n{}\n", page.syntax_example, page.description);
        for (name, description) in page.arguments.iter().flatten() {
            println!("{name}: {description}");
        }
    } else {
        for (_, page) in pages.iter().filter(|(name, _)| name.starts_with("gbm_")) {
            println!("{}", page.syntax_example);
        }
    }
}
