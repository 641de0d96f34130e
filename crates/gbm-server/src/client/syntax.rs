//! Parses a client's SQL. It is parsed as in the shell, except for queries of the system catalog.

use std::sync::Arc;

use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::{ParsedStatement, Step};

use crate::copy::statement::ClientCopy;
use crate::pg_catalog::rewrites;

#[derive(Clone)]
pub struct Parsed {
    /// For a `COPY` from or to the client, this is a query that has the copied columns.
    pub statement: ParsedStatement,
    /// Whether the statement reads `pg_catalog`. Only such a statement gets the rewrites of [`rewrites::parse`],
    /// because they would change the results of other queries.
    pub is_catalog: bool,
    pub copy: Option<Arc<ClientCopy>>,
}

pub fn parse(sql: &str, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let tokens = tokenize(sql)?;
    gbm_sql::check_depth(&tokens)?;
    let steps = match gbm_sql::parse_script(sql, dialect) {
        // A query of the catalog may use syntax that only Postgres' dialect has.
        Err(_) if reads_catalog(&tokens) => return parse_catalog_query(sql),
        steps => steps?,
    };
    let mut parsed = Vec::new();
    for step in steps {
        match step {
            Step::Sql(statement) if reads_catalog(&tokenize(&statement.text)?) => {
                parsed.extend(parse_catalog_query(&statement.text)?)
            }
            Step::Sql(mut statement) => {
                let copy = ClientCopy::take_from(&mut statement)?.map(Arc::new);
                parsed.push(Parsed { statement: *statement, is_catalog: false, copy });
            }
            Step::Command(_) => {
                return Err(sql_error(
                    SqlState::SYNTAX_ERROR,
                    "a command that begins with a backslash is for the client to run",
                ));
            }
        }
    }
    Ok(parsed)
}

fn tokenize(sql: &str) -> Result<Vec<Token>> {
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    Ok(tokens)
}

fn parse_catalog_query(sql: &str) -> Result<Vec<Parsed>> {
    let to_parsed = |statement: ast::Statement| {
        let statement =
            ParsedStatement { syntax: Statement::Statement(statement.into()), text: sql.into(), model_change: None };
        Parsed { statement, is_catalog: true, copy: None }
    };
    Ok(rewrites::parse(sql)?.into_iter().map(to_parsed).collect())
}

fn reads_catalog(tokens: &[Token]) -> bool {
    let mut words = tokens.iter().filter_map(|token| match token {
        Token::Word(word) => Some(word.value.to_lowercase()),
        _ => None,
    });
    let is_query = words.next().is_some_and(|first| ["select", "with"].contains(&first.as_str()));
    let is_catalog_name = |word: String| {
        ["pg_catalog", "pg_indexes"].contains(&word.as_str())
            || word.starts_with("pg_get_")
            || PG_CATALOG_TABLES.contains(&word.as_str())
    };
    is_query && words.any(is_catalog_name)
}
