//! Extracts the tokens of one value. The tokens of a text are its words and its pairs of adjacent words. The tokens of
//! a list are its tags, and those of a map are its keys whose values are not 0. The manual calls tokens "terms".

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, StructArray, downcast_integer_array};
use xxhash_rust::xxh3::xxh3_64;

use super::array_access::{list_items_at, resolve_value, text_at};
use super::words::write_words;
use super::{ChunkRows, Rows, mix_number, number};
use crate::numeric::math::mix;

/// Holds the distinct tokens of the last value that it read. Its buffers are reused for the next value.
#[derive(Default)]
pub struct Tokenizer {
    /// The normalised words or the tags, concatenated.
    text: String,
    /// Sorted by hash.
    tokens: Vec<Token>,
    /// The values of a map, in the order of its entries.
    entry_values: Vec<f64>,
}

struct Token {
    hash: u64,
    /// Its place in [`Tokenizer::text`].
    range: Range<usize>,
    /// The value of a map's key, or NaN for NULL. A word or a tag has 0.
    value: f32,
}

impl Tokenizer {
    /// Reads the text, the list or the map at `index`. For NULL, it returns false and holds no tokens.
    pub fn read(&mut self, array: &dyn Array, index: usize) -> bool {
        self.text.clear();
        self.tokens.clear();
        let Some((array, index)) = resolve_value(array, index) else { return false };
        match list_items_at(array, index) {
            Some((items, range)) => match items.as_struct_opt() {
                Some(entries) => self.add_entries(entries, range),
                None => range.for_each(|item| self.add_tag(items, item, 0.0)),
            },
            None => self.add_words(text_at(array, index).unwrap_or_default()),
        }
        self.tokens.sort_unstable_by_key(|token| token.hash);
        // As in a sparse matrix, the values of a repeated key add up.
        self.tokens.dedup_by(|later, first| {
            let is_repeat = later.hash == first.hash;
            if is_repeat {
                first.value += later.value;
            }
            is_repeat
        });
        true
    }

    /// Returns the hash and the text of each token.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, &str)> {
        self.tokens.iter().map(|token| (token.hash, &self.text[token.range.clone()]))
    }

    #[inline]
    pub fn hashes(&self) -> impl ExactSizeIterator<Item = u64> {
        self.tokens.iter().map(|token| token.hash)
    }

    /// Returns the hash and the value of each key of a map.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = (u64, f32)> {
        self.tokens.iter().map(|token| (token.hash, token.value))
    }

    /// Returns a hash of the whole set of tokens, with the values of a map.
    #[inline]
    pub fn digest(&self) -> u64 {
        let with_value = |(hash, value): (u64, f32)| if value == 0.0 { hash } else { mix_number(hash, value.into()) };
        mix(self.entries().map(with_value).fold(1, u64::wrapping_add))
    }

    /// Adds each word of `text`, and each pair of adjacent words.
    fn add_words(&mut self, text: &str) {
        write_words(text, &mut self.text);
        let (bytes, mut word_start, mut previous_start) = (self.text.as_bytes(), 0, None);
        for word in bytes.split_inclusive(|&byte| byte == b' ') {
            let end = word_start + word.len() - 1;
            // The pair starts at the previous word. Both tokens end where this word ends.
            let token_starts = previous_start.into_iter().chain([word_start]);
            let token = |start| Token { hash: xxh3_64(&bytes[start..end]), range: start..end, value: 0.0 };
            self.tokens.extend(token_starts.map(token));
            (previous_start, word_start) = (Some(word_start), end + 1);
        }
    }

    /// Adds the keys among some entries of a map whose values are not 0.
    fn add_entries(&mut self, entries: &StructArray, range: Range<usize>) {
        self.entry_values.resize(range.len(), 0.0);
        let rows = ChunkRows { rows: Rows::Range(range.clone()), chunk_start: 0 };
        number::read(entries.column(1), None, &rows, &mut self.entry_values);
        for (offset, entry) in range.enumerate() {
            let value = self.entry_values[offset] as f32;
            if value != 0.0 && entries.is_valid(entry) {
                self.add_tag(entries.column(0), entry, value);
            }
        }
    }

    /// Adds one item of a list, unless it is NULL. An integer gives the same tag as the text of its digits.
    fn add_tag(&mut self, items: &dyn Array, index: usize, value: f32) {
        let Some((items, index)) = resolve_value(items, index) else { return };
        let start = self.text.len();
        downcast_integer_array! {
            items => self.text += itoa::Buffer::new().format(items.value(index)),
            _ => self.text += text_at(items, index).unwrap_or_default(),
        }
        self.tokens.push(Token { hash: hash_token(&self.text[start..]), range: start..self.text.len(), value });
    }
}

/// Returns the hash that identifies a token. Two tokens with the same hash count as one.
pub(super) fn hash_token(token: &str) -> u64 {
    xxh3_64(token.as_bytes())
}
