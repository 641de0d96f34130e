//! Prevents a stack overflow on a deeply nested statement.
//!
//! Parsing and planning are recursive, and a chain such as `1 + 1 + ...` becomes a tree as deep as the chain is long.
//! So the depth is limited before parsing, and threads get a stack that is large enough for that limit.

use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use gbm_postgres_types::{SqlState, sql_error};
use tokio::runtime::{Builder, Runtime};

const MAX_DEPTH: usize = 10_000;
/// The stack size for the deepest statement that [`check_depth`] accepts. Only the part in use takes memory.
pub const STACK_BYTES: usize = 512 << 20;

/// Returns a Tokio runtime whose threads have stacks of [`STACK_BYTES`].
pub fn build_runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?)
}

/// Fails if the syntax tree of these tokens could be too deep.
pub fn check_depth<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> Result<()> {
    if estimate_depth(tokens) > MAX_DEPTH {
        let message = format!("an expression or a chain of queries has over {MAX_DEPTH} parts. Divide it");
        return Err(sql_error(SqlState::STATEMENT_TOO_COMPLEX, message));
    }
    Ok(())
}

/// The counts for the tokens inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// Whether the brackets are `CASE` and `END`.
    is_case: bool,
    /// The number of joins and set operations.
    n_links: usize,
    /// The number of tokens since the last comma.
    chain_length: usize,
    /// The depth of the deepest brackets among those tokens.
    inner_depth: usize,
    /// The largest value of `chain_length + inner_depth` so far.
    max_depth: usize,
}

/// Returns an upper bound on the depth of the syntax tree of these tokens.
fn estimate_depth<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> usize {
    let mut outer_levels = Vec::<Level>::new();
    let mut level = Level::default();
    let mut max_depth = 0;
    for token in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::Whitespace(_), _) => {}
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                let inner = Level { is_case: keyword == Keyword::CASE, ..Level::default() };
                outer_levels.push(std::mem::replace(&mut level, inner));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END)
                if level.is_case || keyword != Keyword::END =>
            {
                let closed = std::mem::replace(&mut level, outer_levels.pop().unwrap_or_default());
                level.inner_depth = level.inner_depth.max(closed.n_links + closed.max_depth);
                level.chain_length += 1;
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => (level.chain_length, level.inner_depth) = (0, 0),
            (Token::SemiColon, _) => level = Level::default(),
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN) => level.n_links += 1,
            _ => level.chain_length += 1,
        }
        level.max_depth = level.max_depth.max(level.chain_length + level.inner_depth);
        max_depth = max_depth.max(level.n_links + level.max_depth + outer_levels.len());
    }
    max_depth
}
