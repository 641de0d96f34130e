//! Stores each row of a free-text or tags feature as the set of vocabulary tokens that the row contains.

use foldhash::HashMap;

use super::tokenizer::hash_token;
use super::{Categories, ColumnReader, FeatureType, Rows, Tokenizer};
use crate::numeric::tasks;

/// Rows are tokenized and stored in blocks of this many.
const BLOCK_ROWS: usize = 1_024;
/// A rough cost of tokenizing one row, which decides whether to use several threads.
const OPERATIONS_PER_ROW: usize = 1_000;

/// A map from the hash of a token to its code.
#[derive(Debug, Default)]
pub struct Vocabulary {
    codes: HashMap<u64, u32>,
}

impl Vocabulary {
    pub fn new(tokens: &Categories) -> Self {
        let Categories::Text(tokens) = tokens else { return Self::default() };
        Self { codes: tokens.iter().map(|token| hash_token(token)).zip(0..).collect() }
    }
}

/// The tokens of one row that is not NULL.
#[derive(Clone, Copy)]
pub struct TokenSet<'a> {
    /// The codes of the row's tokens that are in the vocabulary, in ascending order.
    pub codes: &'a [u32],
    /// The number of distinct tokens in the row, including those that are not in the vocabulary.
    pub token_count: usize,
    /// The value of each token in a linear score: `1 / sqrt(token_count)` for text, and 1 for tags.
    pub scale: f32,
}

impl TokenSet<'_> {
    /// Returns the row's linear score, given a weight for each token of the vocabulary.
    #[inline]
    pub fn score(self, weights: &[f32]) -> f32 {
        self.scale * self.codes.iter().fold(0.0, |sum, &code| sum + weights[code as usize])
    }
}

/// The [`TokenSet`] of each row of one feature.
pub struct TokenSets {
    /// Every block but the last holds exactly `BLOCK_ROWS` rows.
    blocks: Vec<Block>,
    is_text: bool,
}

#[derive(Default)]
struct Block {
    /// The token codes of all the block's rows, concatenated.
    codes: Vec<u32>,
    rows: Vec<Row>,
}

struct Row {
    /// The index in the block's `codes` after the row's last code.
    end: usize,
    /// The number of distinct tokens, or `None` if the row is NULL.
    token_count: Option<u32>,
    digest: u64,
}

impl TokenSets {
    pub const EMPTY: Self = Self { blocks: Vec::new(), is_text: false };

    /// Tokenizes each of `rows`, and looks its tokens up in `vocabulary`.
    pub fn read(reader: &ColumnReader, rows: &Rows, vocabulary: &Vocabulary) -> Self {
        let read_block = |block_index: usize| {
            let (mut block, mut tokenizer) = (Block::default(), Tokenizer::default());
            reader.column.for_each_row(&rows.block(block_index, BLOCK_ROWS), |array, index| {
                let (is_present, start) = (tokenizer.read(array, index), block.codes.len());
                block.codes.extend(tokenizer.hashes().filter_map(|hash| vocabulary.codes.get(&hash)));
                block.codes[start..].sort_unstable();
                let digest = tokenizer.digest() ^ u64::from(is_present);
                let token_count = is_present.then_some(tokenizer.hashes().len() as u32);
                block.rows.push(Row { end: block.codes.len(), token_count, digest });
            });
            block.codes.shrink_to_fit();
            block
        };
        let blocks = tasks::map(0..rows.len().div_ceil(BLOCK_ROWS), OPERATIONS_PER_ROW * rows.len(), read_block);
        Self { blocks, is_text: reader.feature_type == FeatureType::Text }
    }

    /// Appends the rows of `other`.
    pub fn append(&mut self, other: Self) {
        self.is_text |= other.is_text;
        if self.blocks.last().is_none_or(|last| last.rows.len() == BLOCK_ROWS) {
            return self.blocks.extend(other.blocks);
        }
        for Block { codes, rows } in other.blocks {
            let mut start = 0;
            for row in rows {
                if let Some(full) = self.blocks.last_mut().filter(|last| last.rows.len() == BLOCK_ROWS) {
                    full.codes.shrink_to_fit();
                    self.blocks.push(Block::default());
                }
                let last = self.blocks.last_mut().expect("a block has room");
                last.codes.extend(&codes[start..row.end]);
                start = row.end;
                last.rows.push(Row { end: last.codes.len(), ..row });
            }
        }
    }

    /// Returns the tokens of a row, or `None` if the row is NULL. [`Self::EMPTY`] returns `None` for every row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<TokenSet<'_>> {
        let (block, offset) = (self.blocks.get(row / BLOCK_ROWS)?, row % BLOCK_ROWS);
        let start = block.rows[..offset].last().map_or(0, |previous| previous.end);
        let &Row { end, token_count, .. } = &block.rows[offset];
        let token_count = token_count?;
        let scale = if self.is_text { 1.0 / (token_count.max(1) as f32).sqrt() } else { 1.0 };
        Some(TokenSet { codes: &block.codes[start..end], token_count: token_count as usize, scale })
    }

    /// Returns a hash of all of a row's tokens, including those that are not in the vocabulary.
    #[inline]
    pub fn digest(&self, row: usize) -> u64 {
        self.blocks[row / BLOCK_ROWS].rows[row % BLOCK_ROWS].digest
    }

    /// Returns the memory that the token sets use.
    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| size_of_val(&block.codes[..]) + size_of_val(&block.rows[..])).sum()
    }
}
