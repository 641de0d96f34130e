//! Extracts the tokens of one value. The tokens of a text are its words and its pairs of adjacent words. The tokens of
//! a list are its tags. The manual calls tokens "terms".

use std::fmt::Write;
use std::ops::Range;

use arrow_array::{Array, downcast_integer_array};
use xxhash_rust::xxh3::xxh3_64;

use super::array_access::{list_items_at, resolve_value, text_at};
use super::words::write_words;
use crate::numeric::math::mix;

/// Holds the distinct tokens of the last value that it read. Its buffers are reused for the next value.
#[derive(Default)]
pub struct Tokenizer {
    /// The normalised words or the tags, concatenated.
    text: String,
    /// The hash of each token and its range in `text`, sorted by hash.
    tokens: Vec<(u64, Range<usize>)>,
}

impl Tokenizer {
    /// Reads the text or the list at `index`. For NULL, it returns false and holds no tokens.
    pub fn read(&mut self, array: &dyn Array, index: usize) -> bool {
        self.text.clear();
        self.tokens.clear();
        let Some((array, index)) = resolve_value(array, index) else { return false };
        match list_items_at(array, index) {
            Some((items, item_range)) => item_range.for_each(|item| self.add_tag(items, item)),
            None => self.add_words(text_at(array, index).unwrap_or_default()),
        }
        self.tokens.sort_unstable_by_key(|(hash, _)| *hash);
        self.tokens.dedup_by_key(|(hash, _)| *hash);
        true
    }

    /// Returns the hash and the text of each token.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, &str)> {
        self.tokens.iter().map(|(hash, range)| (*hash, &self.text[range.clone()]))
    }

    #[inline]
    pub fn hashes(&self) -> impl ExactSizeIterator<Item = u64> {
        self.tokens.iter().map(|(hash, _)| *hash)
    }

    /// Returns a hash of the whole set of tokens.
    #[inline]
    pub fn digest(&self) -> u64 {
        mix(self.hashes().fold(1, u64::wrapping_add))
    }

    /// Adds each word of `text`, and each pair of adjacent words.
    fn add_words(&mut self, text: &str) {
        write_words(text, &mut self.text);
        let (bytes, mut word_start, mut previous_start) = (self.text.as_bytes(), 0, None);
        for word in bytes.split_inclusive(|&byte| byte == b' ') {
            let end = word_start + word.len() - 1;
            // The pair starts at the previous word. Both tokens end where this word ends.
            let token_starts = previous_start.into_iter().chain([word_start]);
            self.tokens.extend(token_starts.map(|start| (xxh3_64(&bytes[start..end]), start..end)));
            (previous_start, word_start) = (Some(word_start), end + 1);
        }
    }

    /// Adds one item of a list, unless it is NULL. An integer gives the same tag as the text of its digits.
    fn add_tag(&mut self, items: &dyn Array, index: usize) {
        let Some((items, index)) = resolve_value(items, index) else { return };
        let start = self.text.len();
        downcast_integer_array! {
            items => _ = write!(self.text, "{}", items.value(index)),
            _ => self.text += text_at(items, index).unwrap_or_default(),
        }
        self.tokens.push((hash_token(&self.text[start..]), start..self.text.len()));
    }
}

/// Returns the hash that identifies a token. Two tokens with the same hash count as one.
pub(super) fn hash_token(token: &str) -> u64 {
    xxh3_64(token.as_bytes())
}
