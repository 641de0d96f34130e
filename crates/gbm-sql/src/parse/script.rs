//! Splits a script into SQL statements and backslash commands.

use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::depth::check_depth;
use super::models::{ModelChange, parse_model_statement};
use super::syntax_tree::query_statement;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// One statement.
#[derive(Clone)]
pub struct ParsedStatement {
    /// For a statement that changes a named model, this is the query that gives the model or the version.
    pub syntax: Statement,
    pub text: Arc<str>,
    pub model_change: Option<ModelChange>,
}

/// One part of a script.
pub enum Step<'a> {
    Sql(Box<ParsedStatement>),
    /// A backslash command: the text from after the backslash to the end of the line.
    Command(&'a str),
}

/// Parses a whole script. A syntax error anywhere in it is therefore found before any step runs.
pub fn parse_script<'a>(script: &'a str, dialect: &Dialect) -> Result<Vec<Step<'a>>> {
    let script = script.trim_start_matches(BYTE_ORDER_MARK);
    let dialect = dialect_from_str(dialect).ok_or_else(|| plan_datafusion_err!("there is no SQL dialect {dialect}"))?;
    let mut tokens = Tokenizer::new(dialect.as_ref(), script).tokenize_with_location().map_err(ParserError::from)?;
    check_depth(tokens.iter().map(|token| &token.token))?;
    allow_columns_named_index(&mut tokens);
    let mut parser = DFParserBuilder::new(tokens).with_dialect(dialect.as_ref()).build()?;
    let (mut steps, mut cursor) = (Vec::new(), Cursor { rest: script, location: Location::new(1, 1) });
    loop {
        while parser.parser.consume_token(&Token::SemiColon) {}
        let first = parser.parser.peek_token();
        if first.token == Token::EOF {
            return Ok(steps);
        }
        cursor.advance(first.span.start);
        if first.token == Token::Backslash {
            steps.push(Step::Command(cursor.rest[1..].lines().next().unwrap_or_default()));
            while parser.parser.peek_token().span.start.line == first.span.start.line {
                parser.parser.next_token();
            }
            continue;
        }
        let (syntax, model_change) = match parse_model_statement(&mut parser.parser)? {
            Some(statement) => (query_statement(statement.query), statement.change),
            None => match parse_client_statement(&mut parser.parser)? {
                Some(statement) => (Statement::Statement(Box::new(statement)), None),
                None => (parser.parse_statement()?, None),
            },
        };
        let next = parser.parser.peek_token();
        let text = match next.token {
            Token::SemiColon => cursor.advance(next.span.start),
            Token::EOF => cursor.rest,
            _ => parser.parser.expected("end of statement", next)?,
        };
        steps.push(Step::Sql(Box::new(ParsedStatement { syntax, text: text.trim_end().into(), model_change })));
    }
}

/// Makes `index` and `key` plain names at the start of an item in a list. pandas creates a column `index`, and the
/// parser would take its definition for an index in MySQL's syntax.
fn allow_columns_named_index(tokens: &mut [TokenWithSpan]) {
    let mut starts_item = false;
    for TokenWithSpan { token, .. } in tokens {
        match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if starts_item && matches!(word.keyword, Keyword::INDEX | Keyword::KEY) => {
                word.keyword = Keyword::NoKeyword
            }
            _ => {}
        }
        starts_item = matches!(token, Token::LParen | Token::Comma);
    }
}

/// Parses the text of one statement that was stored.
pub fn parse_stored(sql: &str) -> Result<Statement> {
    match parse_script(sql, &Dialect::Generic)?.pop() {
        Some(Step::Sql(statement)) => Ok(statement.syntax),
        _ => plan_err!("'{sql}' is no statement"),
    }
}

/// Parses the next statement if it is one of a Postgres client's that DataFusion cannot parse: `UNLISTEN`, or `COPY`
/// from or to the client.
fn parse_client_statement(parser: &mut Parser) -> Result<Option<ast::Statement>> {
    if parser.parse_keyword(Keyword::UNLISTEN) {
        return Ok(Some(parser.parse_unlisten()?));
    }
    if !parser.peek_keyword(Keyword::COPY) {
        return Ok(None);
    }
    let tokens = (parser.index()..).map(|index| parser.token_at(index));
    let tokens = tokens.take_while(|token| !matches!(token.token, Token::SemiColon | Token::EOF));
    let tokens = Vec::from_iter(tokens.filter(|token| !matches!(token.token, Token::Whitespace(_))).cloned());
    let keywords = Vec::from_iter(tokens.iter().map(|token| match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }));
    if !keywords.windows(2).any(|pair| matches!(pair, [Keyword::FROM, Keyword::STDIN] | [Keyword::TO, Keyword::STDOUT]))
    {
        return Ok(None);
    }
    tokens.iter().for_each(|_| parser.advance_token());
    // The statement gets a parser of its own, which cannot take the rest of the script for its rows.
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let statement = parser.parse_statement()?;
    parser.expect_token(&Token::EOF)?;
    Ok(Some(statement))
}

/// A position in the text. The tokenizer reports lines and columns, and the cursor turns them into slices.
struct Cursor<'a> {
    rest: &'a str,
    location: Location,
}

impl<'a> Cursor<'a> {
    /// Moves forward to a location, and returns the text that lies before it.
    fn advance(&mut self, to: Location) -> &'a str {
        let mut chars = self.rest.chars();
        while self.location < to
            && let Some(next) = chars.next()
        {
            let Location { line, column } = self.location;
            self.location = if next == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        let passed = &self.rest[..self.rest.len() - chars.as_str().len()];
        self.rest = chars.as_str();
        passed
    }
}
