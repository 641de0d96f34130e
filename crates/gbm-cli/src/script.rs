//! Cuts a script into its SQL statements and backslash commands.

use std::ops::ControlFlow;
use std::path::Path;

use datafusion::common::{exec_datafusion_err, plan_datafusion_err};
use datafusion::config::Dialect;
use datafusion::error::Result;
use datafusion::sql::parser::{CopyToSource, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};

use crate::depth;

pub enum Step<'a> {
    /// A statement and its text.
    Sql(Box<Statement>, &'a str),
    /// The rest of a line that starts with a backslash.
    Command(&'a str),
}

/// A statement for sqlparser's visitors, which do not know DataFusion's `EXPLAIN` and `COPY`.
pub struct SyntaxTree<'a>(pub &'a mut Statement);

impl VisitMut for SyntaxTree<'_> {
    fn visit<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        match &mut *self.0 {
            Statement::Statement(statement) => statement.visit(visitor),
            Statement::Explain(explain) => SyntaxTree(&mut explain.statement).visit(visitor),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => query.visit(visitor),
                CopyToSource::Relation(_) => ControlFlow::Continue(()),
            },
            _ => ControlFlow::Continue(()),
        }
    }
}

/// Returns the statement under `EXPLAIN`, or else the statement itself.
pub fn explained(statement: &mut Statement) -> &mut Statement {
    match statement {
        Statement::Explain(explain) => &mut explain.statement,
        other => other,
    }
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display()))
}

/// All the steps, so that a syntax error anywhere runs none of them.
pub fn steps<'a>(script: &'a str, dialect: &Dialect) -> Result<Vec<Step<'a>>> {
    let script = script.trim_start_matches('\u{feff}');
    let dialect = dialect_from_str(dialect).ok_or_else(|| plan_datafusion_err!("there is no SQL dialect {dialect}"))?;
    let mut parser = DFParserBuilder::new(script).with_dialect(dialect.as_ref()).build()?;
    depth::check((0..).map(|index| &parser.parser.token_at(index).token).take_while(|&token| token != &Token::EOF))?;
    let (mut steps, mut cursor) = (Vec::new(), Cursor { rest: script, at: Location::new(1, 1) });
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

/// Follows the tokenizer's lines and columns through the text.
struct Cursor<'a> {
    rest: &'a str,
    at: Location,
}

impl<'a> Cursor<'a> {
    /// Moves on to a place, and gives the text that it passed.
    fn advance(&mut self, to: Location) -> &'a str {
        let mut chars = self.rest.chars();
        while self.at < to
            && let Some(next) = chars.next()
        {
            let Location { line, column } = self.at;
            self.at = if next == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        let passed = &self.rest[..self.rest.len() - chars.as_str().len()];
        self.rest = chars.as_str();
        passed
    }
}
