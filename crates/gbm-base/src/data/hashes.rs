//! Hashes rows by their raw values, so that no bins or categories need to be known first.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{ColumnReader, Rows, Tokenizer, text_at};
use crate::numeric::math::mix;
use crate::numeric::simd::dispatch;
use crate::numeric::{TASK_ROWS, tasks};

/// The number of rows that are read from one column at a time.
const BLOCK_ROWS: usize = 512;

/// Which texts get the same hash.
#[derive(Clone, Copy, PartialEq)]
pub enum TextEquality {
    /// Texts with the same bytes.
    Bytes,
    /// Texts with the same tokens, regardless of case and punctuation.
    Tokens,
}

/// Returns a hash of each of the rows `0..rows`. The hashes depend on the order of the readers.
pub fn hash_rows(readers: &[ColumnReader], rows: usize, text_equality: TextEquality) -> Vec<u64> {
    let mut hashes = vec![0; rows];
    tasks::for_each(hashes.chunks_mut(TASK_ROWS).enumerate(), rows * readers.len(), |(task, hashes)| {
        let (mut values, mut tokenizer) = ([0.0; BLOCK_ROWS], Tokenizer::default());
        // Maps the hash of a text's bytes to the hash of its tokens, so that a repeated text is tokenized once.
        let mut token_hashes = HashMap::default();
        for (start, hashes) in (task * TASK_ROWS..).step_by(BLOCK_ROWS).zip(hashes.chunks_mut(BLOCK_ROWS)) {
            let (rows, values) = (Rows::Range(start..start + hashes.len()), &mut values[..hashes.len()]);
            for reader in readers {
                if !reader.feature_type.has_text() {
                    reader.fill(&rows, values);
                    mix_numbers(hashes, values);
                    continue;
                }
                let mut hashes = hashes.iter_mut();
                reader.column.for_each_row(&rows, |array, index| {
                    let mut hash_tokens = || u64::from(tokenizer.read(array, index)) ^ tokenizer.digest();
                    let value_hash = match text_at(array, index).map(|text| xxh3_64(text.as_bytes())) {
                        Some(byte_hash) if text_equality == TextEquality::Bytes => byte_hash,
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
pub fn mix_number(hash: u64, value: f64) -> u64 {
    mix(hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() })
}

/// Mixes each value into the hash with the same index.
pub fn mix_numbers(hashes: &mut [u64], values: &[f64]) {
    dispatch(
        #[inline(always)]
        |_| hashes.iter_mut().zip(values).for_each(|(hash, &value)| *hash = mix_number(*hash, value)),
    );
}
