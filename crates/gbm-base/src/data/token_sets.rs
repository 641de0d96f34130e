//! Stores each row of a feature of free text, tags or maps as the set of vocabulary tokens that the row contains.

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
    /// For a map, the value of each of `codes`. Otherwise it is empty.
    pub values: &'a [f32],
    /// The number of distinct tokens in the row, including those that are not in the vocabulary.
    pub token_count: usize,
    /// The value of each token in a linear score: `1 / sqrt(token_count)` for text, and 1 for tags.
    pub scale: f32,
}

impl TokenSet<'_> {
    /// Returns the row's linear score, given a weight for each token of the vocabulary.
    #[inline]
    pub fn score(self, weights: &[f32]) -> f32 {
        match self.values {
            [] => self.scale * self.codes.iter().fold(0.0, |sum, &code| sum + weights[code as usize]),
            _ => self.terms().fold(0.0, |sum, (code, value)| sum + weights[code] * value),
        }
    }

    /// Returns each code of a map with its value in a linear score, where a value that is not finite counts as 0.
    #[inline(always)]
    pub fn terms(self) -> impl Iterator<Item = (usize, f32)> {
        let finite = |value: f32| if value.is_finite() { value } else { 0.0 };
        self.codes.iter().zip(self.values).map(move |(&code, &value)| (code as usize, finite(value)))
    }

    /// Returns the value of a token: that of a map's key, 1 for a word or a tag, or 0 if the row lacks it.
    #[inline]
    pub fn value(self, code: u32) -> f32 {
        self.codes.binary_search(&code).map_or(0.0, |index| self.values.get(index).copied().unwrap_or(1.0))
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
    /// For maps, the value of each of `codes`. Otherwise it is empty.
    values: Vec<f32>,
    rows: Vec<Row>,
}

impl Block {
    fn shrink_to_fit(&mut self) {
        self.codes.shrink_to_fit();
        self.values.shrink_to_fit();
    }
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
            let mut entries: Vec<(u32, f32)> = Vec::new();
            reader.column.for_each_row(&rows.block(block_index, BLOCK_ROWS), |array, index| {
                let (is_present, start) = (tokenizer.read(array, index), block.codes.len());
                if reader.feature_type == FeatureType::Map {
                    entries.extend(
                        tokenizer.entries().filter_map(|(hash, value)| Some((*vocabulary.codes.get(&hash)?, value))),
                    );
                    entries.sort_unstable_by_key(|&(code, _)| code);
                    block.codes.extend(entries.iter().map(|&(code, _)| code));
                    block.values.extend(entries.drain(..).map(|(_, value)| value));
                } else {
                    block.codes.extend(tokenizer.hashes().filter_map(|hash| vocabulary.codes.get(&hash)));
                    block.codes[start..].sort_unstable();
                }
                let digest = tokenizer.digest() ^ u64::from(is_present);
                let token_count = is_present.then_some(tokenizer.hashes().len() as u32);
                block.rows.push(Row { end: block.codes.len(), token_count, digest });
            });
            block.shrink_to_fit();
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
        for Block { codes, values, rows } in other.blocks {
            let mut start = 0;
            for row in rows {
                if let Some(full) = self.blocks.last_mut().filter(|last| last.rows.len() == BLOCK_ROWS) {
                    full.shrink_to_fit();
                    self.blocks.push(Block::default());
                }
                let last = self.blocks.last_mut().expect("a block has room");
                last.codes.extend(&codes[start..row.end]);
                last.values.extend(values.get(start..row.end).unwrap_or_default());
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
        let values = block.values.get(start..end).unwrap_or_default();
        Some(TokenSet { codes: &block.codes[start..end], values, token_count: token_count as usize, scale })
    }

    /// Returns a hash of all of a row's tokens, including those that are not in the vocabulary.
    #[inline]
    pub fn digest(&self, row: usize) -> u64 {
        self.blocks[row / BLOCK_ROWS].rows[row % BLOCK_ROWS].digest
    }

    /// Returns the memory that the token sets use.
    pub fn bytes(&self) -> usize {
        let bytes = |Block { codes, values, rows }: &Block| {
            size_of_val(&codes[..]) + size_of_val(&values[..]) + size_of_val(&rows[..])
        };
        self.blocks.iter().map(bytes).sum()
    }
}
