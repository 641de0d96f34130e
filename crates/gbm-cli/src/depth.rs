//! Keeps a statement within the stack. A chain such as `1 + 1 + ...` becomes a tree as deep as it is long.

use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use tokio::runtime::{Builder, Runtime};

use crate::failure::coded;

const MAX_DEPTH: usize = 10_000;
/// Enough for the deepest statement that [`check`] lets pass. Only the part in use takes memory.
pub const STACK_BYTES: usize = 512 << 20;

/// Returns a runtime whose threads have such a stack.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?)
}

/// Refuses text whose tree would be too deep.
pub fn check<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> Result<()> {
    match depth(tokens) {
        ..=MAX_DEPTH => Ok(()),
        _ => Err(coded("54001", format!("an expression or a chain of queries has over {MAX_DEPTH} parts. Divide it"))),
    }
}

/// What has been seen within one pair of brackets.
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
    /// The greatest sum of the last two so far.
    max_depth: usize,
}

/// Returns at least the depth of the tree that the tokens will make.
fn depth<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> usize {
    let (mut outer, mut level, mut max_depth) = (Vec::<Level>::new(), Level::default(), 0);
    for token in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::Whitespace(_), _) => {}
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                outer.push(std::mem::replace(
                    &mut level,
                    Level { is_case: keyword == Keyword::CASE, ..Level::default() },
                ));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END)
                if level.is_case || keyword != Keyword::END =>
            {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.inner_depth = level.inner_depth.max(closed.n_links + closed.max_depth);
                level.chain_length += 1;
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => (level.chain_length, level.inner_depth) = (0, 0),
            (Token::SemiColon, _) => level = Level::default(),
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN) => level.n_links += 1,
            _ => level.chain_length += 1,
        }
        level.max_depth = level.max_depth.max(level.chain_length + level.inner_depth);
        max_depth = max_depth.max(level.n_links + level.max_depth + outer.len());
    }
    max_depth
}
