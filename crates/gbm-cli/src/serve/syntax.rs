//! Parses a client's text: as the shell does, but for queries of Postgres' catalog.

use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;

use super::pg_catalog;
use crate::failure::coded;
use crate::script::{self, Step};

/// A chain such as `1 + 1 + ...` becomes a tree as deep as it is long, and a full stack would end the server.
const DEEPEST: usize = 10_000;

#[derive(Clone)]
pub struct Parsed {
    pub statement: Statement,
    /// Whether it reads `pg_catalog`. It has then been rewritten, in ways that would change other queries' results.
    pub is_catalog: bool,
}

pub fn parse(sql: &str, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let all = tokens(sql)?;
    if depth(&all) > DEEPEST {
        return Err(coded("54001", format!("an expression or a chain of queries has over {DEEPEST} parts. Divide it")));
    }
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

/// At least the depth of the tree that the tokens will make.
fn depth(tokens: &[Token]) -> usize {
    /// Within one pair of brackets: the joins and set operations, the tokens since the last comma, the depth of the
    /// deepest brackets among those, and the greatest sum of the last two.
    #[derive(Default)]
    struct Level {
        links: usize,
        chain: usize,
        inner: usize,
        deepest: usize,
    }
    let (mut outer, mut level, mut deepest) = (Vec::<Level>::new(), Level::default(), 0);
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => outer.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket | Token::RBrace => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                (level.inner, level.chain) = (level.inner.max(closed.links + closed.deepest), level.chain + 1);
            }
            Token::Comma => (level.chain, level.inner) = (0, 0),
            Token::SemiColon => level = Level::default(),
            Token::Word(word)
                if [Keyword::UNION, Keyword::EXCEPT, Keyword::INTERSECT, Keyword::JOIN].contains(&word.keyword) =>
            {
                level.links += 1
            }
            _ => level.chain += 1,
        }
        level.deepest = level.deepest.max(level.chain + level.inner);
        deepest = deepest.max(level.links + level.deepest + outer.len());
    }
    deepest
}
