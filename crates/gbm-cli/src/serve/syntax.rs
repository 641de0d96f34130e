//! Parses a client's text: as the shell does, but for queries of Postgres' catalog.

use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;

use super::pg_catalog;
use crate::depth;
use crate::failure::coded;
use crate::script::{self, Step};

#[derive(Clone)]
pub struct Parsed {
    pub statement: Statement,
    /// Whether it reads `pg_catalog`. It has then been rewritten, in ways that would change other queries' results.
    pub is_catalog: bool,
}

pub fn parse(sql: &str, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let all = tokens(sql)?;
    depth::check(&all)?;
    let steps = match script::steps(sql, dialect) {
        Err(_) if reads_catalog(&all) => return for_catalog(sql),
        steps => steps?,
    };
    let mut parsed = Vec::new();
    for step in steps {
        match step {
            Step::Sql(_, text) if reads_catalog(&tokens(text)?) => parsed.extend(for_catalog(text)?),
            Step::Sql(statement, _) => parsed.push(Parsed { statement: *statement, is_catalog: false }),
            Step::Command(_) => {
                return Err(coded("42601", "a command that begins with a backslash is for the client to run"));
            }
        }
    }
    Ok(parsed)
}

fn tokens(sql: &str) -> Result<Vec<Token>> {
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    Ok(tokens)
}

fn for_catalog(sql: &str) -> Result<Vec<Parsed>> {
    let statements = pg_catalog::parse(sql)?.into_iter();
    Ok(statements.map(|own| Parsed { statement: Statement::Statement(own.into()), is_catalog: true }).collect())
}

fn reads_catalog(tokens: &[Token]) -> bool {
    let words = || {
        tokens
            .iter()
            .filter_map(|token| if let Token::Word(word) = token { Some(word.value.to_lowercase()) } else { None })
    };
    words().next().is_some_and(|first| ["select", "with"].contains(&first.as_str()))
        && words().any(|word| {
            word == "pg_catalog" || word.starts_with("pg_get_") || PG_CATALOG_TABLES.contains(&word.as_str())
        })
}
