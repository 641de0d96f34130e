//! Hashes rows by their raw values, so that no bins or categories need to be known first.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{FeatureType, Rows, Source, Terms, text_at};
use crate::numeric::math::mix;
use crate::numeric::simd::dispatch;
use crate::numeric::{TASK_ROWS, tasks};

/// The number of rows that are read from one column at a time.
const BLOCK_ROWS: usize = 512;

/// Which texts get the same hash.
#[derive(Clone, Copy, PartialEq)]
// RENAME TextEquality
pub enum SameText {
    /// Texts with the same bytes.
    Bytes,
    /// Texts with the same tokens, regardless of case and punctuation.
    // RENAME Tokens
    Words,
}

/// Returns a hash of each of the rows `0..rows`. The hashes depend on the order of the readers.
pub fn hash_rows(readers: &[Source], rows: usize, text_equality: SameText) -> Vec<u64> {
    let mut hashes = vec![0; rows];
    tasks::each(hashes.chunks_mut(TASK_ROWS).enumerate(), rows * readers.len(), |(task, hashes)| {
        let (mut values, mut tokenizer) = ([0.0; BLOCK_ROWS], Terms::default());
        // Maps the hash of a text's bytes to the hash of its tokens, so that a repeated text is tokenized once.
        let mut token_hashes = HashMap::default();
        for (start, hashes) in (task * TASK_ROWS..).step_by(BLOCK_ROWS).zip(hashes.chunks_mut(BLOCK_ROWS)) {
            let (rows, values) = (Rows::Range(start..start + hashes.len()), &mut values[..hashes.len()]);
            for reader in readers {
                if !matches!(reader.feature_type, FeatureType::Text | FeatureType::Tags) {
                    reader.fill(&rows, values);
                    absorb_all(hashes, values);
                    continue;
                }
                let mut hashes = hashes.iter_mut();
                reader.column.each(&rows, |array, index| {
                    let mut hash_tokens = || u64::from(tokenizer.read(array, index)) ^ tokenizer.digest();
                    let value_hash = match text_at(array, index).map(|text| xxh3_64(text.as_bytes())) {
                        Some(byte_hash) if text_equality == SameText::Bytes => byte_hash,
                        Some(byte_hash) => *token_hashes.entry(byte_hash).or_insert_with(hash_tokens),
                        None => hash_tokens(),
                    };
                    if let Some(hash) = hashes.next() {
                        *hash = mix(*hash ^ value_hash);
                    }
                });
            }
        }
    });
    hashes
}

/// Mixes a number into a hash, and returns the new hash. All NaNs have the same effect.
#[inline(always)]
// RENAME mix_number
pub fn absorb(hash: u64, value: f64) -> u64 {
    mix(hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() })
}

/// Mixes each value into the hash with the same index.
// RENAME mix_numbers
pub fn absorb_all(hashes: &mut [u64], values: &[f64]) {
    dispatch(
        #[inline(always)]
        |_| hashes.iter_mut().zip(values).for_each(|(hash, &value)| *hash = absorb(*hash, value)),
    );
}
