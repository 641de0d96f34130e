//! Splits a script into SQL statements and backslash commands.

use datafusion::common::plan_datafusion_err;
use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};

use super::depth::check_depth;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// One part of a script.
pub enum Step<'a> {
    /// A statement and its text.
    Sql(Box<Statement>, &'a str),
    /// A backslash command: the text from after the backslash to the end of the line.
    Command(&'a str),
}

/// Parses a whole script. A syntax error anywhere in it is therefore found before any step runs.
pub fn parse_script<'a>(script: &'a str, dialect: &Dialect) -> Result<Vec<Step<'a>>> {
    let script = script.trim_start_matches(BYTE_ORDER_MARK);
    let dialect = dialect_from_str(dialect).ok_or_else(|| plan_datafusion_err!("there is no SQL dialect {dialect}"))?;
    let mut parser = DFParserBuilder::new(script).with_dialect(dialect.as_ref()).build()?;
    let tokens = (0..).map(|index| &parser.parser.token_at(index).token).take_while(|&token| token != &Token::EOF);
    check_depth(tokens)?;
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
        let (statement, next) = (parser.parse_statement()?, parser.parser.peek_token());
        let text = match next.token {
            Token::SemiColon => cursor.advance(next.span.start),
            Token::EOF => cursor.rest,
            _ => parser.parser.expected("end of statement", next)?,
        };
        steps.push(Step::Sql(Box::new(statement), text));
    }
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
