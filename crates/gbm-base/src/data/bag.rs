//! Rows of text or tags as bags: the codes of the terms that each has, among those of a vocabulary.

use foldhash::HashMap;

use super::terms::hash;
use super::{Categories, FeatureType, Rows, Source, Terms};
use crate::numeric::tasks;

/// Rows are read, and kept, in blocks of this many.
const BLOCK: usize = 1_024;

/// Finds the code of a term.
#[derive(Debug, Default)]
pub struct Vocabulary(HashMap<u64, u32>);

impl Vocabulary {
    pub fn new(terms: &Categories) -> Self {
        let Categories::Text(terms) = terms else { return Self::default() };
        Self(terms.iter().map(|term| hash(term)).zip(0..).collect())
    }
}

/// One row that is not NULL.
#[derive(Clone, Copy)]
pub struct TokenSet<'a> {
    /// In ascending order.
    pub codes: &'a [u32],
    /// Its distinct terms, with those that the vocabulary lacks.
    pub terms: usize,
    /// What each term counts for: less in a longer text, and always 1 among tags.
    pub scale: f32,
}

impl TokenSet<'_> {
    /// From a weight for each code.
    pub fn score(self, weights: &[f32]) -> f32 {
        self.scale * self.codes.iter().fold(0.0, |sum, &code| sum + weights[code as usize])
    }
}

pub struct TokenSets {
    blocks: Vec<Block>,
    is_text: bool,
}

#[derive(Default)]
struct Block {
    codes: Vec<u32>,
    rows: Vec<Row>,
}

struct Row {
    /// Where its codes end.
    end: usize,
    terms: Option<u32>,
    digest: u64,
}

impl TokenSets {
    pub const EMPTY: Self = Self { blocks: Vec::new(), is_text: false };

    /// The bags of some rows.
    pub fn read(source: &Source, rows: &Rows, vocabulary: &Vocabulary) -> Self {
        let read = |index: usize| {
            let (mut block, mut terms) = (Block::default(), Terms::default());
            source.column.each(&rows.block(index, BLOCK), |array, place| {
                let (is_present, start) = (terms.read(array, place), block.codes.len());
                block.codes.extend(terms.hashes().filter_map(|hash| vocabulary.0.get(&hash)));
                block.codes[start..].sort_unstable();
                let digest = terms.digest() ^ u64::from(is_present);
                let count = is_present.then_some(terms.hashes().len() as u32);
                block.rows.push(Row { end: block.codes.len(), terms: count, digest });
            });
            block.codes.shrink_to_fit();
            block
        };
        let blocks = tasks::map(0..rows.len().div_ceil(BLOCK), 1_000 * rows.len(), read);
        Self { blocks, is_text: source.feature_type == FeatureType::Text }
    }

    /// Adds later rows.
    pub fn append(&mut self, later: Self) {
        self.is_text |= later.is_text;
        if self.blocks.last().is_none_or(|last| last.rows.len() == BLOCK) {
            return self.blocks.extend(later.blocks);
        }
        for Block { codes, rows } in later.blocks {
            let mut start = 0;
            for row in rows {
                if let Some(full) = self.blocks.last_mut().filter(|last| last.rows.len() == BLOCK) {
                    full.codes.shrink_to_fit();
                    self.blocks.push(Block::default());
                }
                let last = self.blocks.last_mut().expect("a block has room");
                last.codes.extend(&codes[std::mem::replace(&mut start, row.end)..row.end]);
                last.rows.push(Row { end: last.codes.len(), ..row });
            }
        }
    }

    /// `None` for NULL, and past the last row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<TokenSet<'_>> {
        let (block, place) = (self.blocks.get(row / BLOCK)?, row % BLOCK);
        let (start, &Row { end, terms, .. }) =
            (block.rows[..place].last().map_or(0, |own| own.end), &block.rows[place]);
        let scale = if self.is_text { 1.0 / (terms?.max(1) as f32).sqrt() } else { 1.0 };
        Some(TokenSet { codes: &block.codes[start..end], terms: terms? as usize, scale })
    }

    /// A number that is the same for rows with the same terms.
    pub fn digest(&self, row: usize) -> u64 {
        self.blocks[row / BLOCK].rows[row % BLOCK].digest
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| size_of_val(&block.codes[..]) + size_of_val(&block.rows[..])).sum()
    }
}
