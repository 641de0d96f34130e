//! Parses a client's SQL. It is parsed as in the shell, except for queries of the system catalog.

use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::Step;

use super::pg_catalog;

#[derive(Clone)]
pub struct Parsed {
    pub statement: Statement,
    /// Whether the statement reads `pg_catalog`. Only such a statement gets the rewrites of [`pg_catalog::parse`],
    /// because they would change the results of other queries.
    pub is_catalog: bool,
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
            Step::Sql(_, text) if reads_catalog(&tokenize(text)?) => parsed.extend(parse_catalog_query(text)?),
            Step::Sql(statement, _) => parsed.push(Parsed { statement: *statement, is_catalog: false }),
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
    let statements = pg_catalog::parse(sql)?.into_iter();
    Ok(statements
        .map(|statement| Parsed { statement: Statement::Statement(statement.into()), is_catalog: true })
        .collect())
}

fn reads_catalog(tokens: &[Token]) -> bool {
    let mut words = tokens.iter().filter_map(|token| match token {
        Token::Word(word) => Some(word.value.to_lowercase()),
        _ => None,
    });
    let is_query = words.next().is_some_and(|first| ["select", "with"].contains(&first.as_str()));
    let is_catalog_name = |word: String| {
        word == "pg_catalog" || word.starts_with("pg_get_") || PG_CATALOG_TABLES.contains(&word.as_str())
    };
    is_query && words.any(is_catalog_name)
}
