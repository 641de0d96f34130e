//! Hashes rows by their raw values, before anything is known of the table.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{FeatureType, Rows, Source, Terms, text_at};
use crate::numeric::math::mix;
use crate::numeric::simd::dispatch;
use crate::numeric::{TASK_ROWS, tasks};

const BLOCK: usize = 512;

/// What makes two texts the same.
#[derive(Clone, Copy, PartialEq)]
pub enum SameText {
    Bytes,
    Words,
}

/// A hash of each of the first `rows` rows. The order of the sources counts.
pub fn hash_rows(sources: &[Source], rows: usize, same: SameText) -> Vec<u64> {
    let mut hashes = vec![0; rows];
    tasks::each(hashes.chunks_mut(TASK_ROWS).enumerate(), rows * sources.len(), |(task, hashes)| {
        let (mut values, mut terms, mut known) = ([0.0; BLOCK], Terms::default(), HashMap::default());
        for (first, hashes) in (task * TASK_ROWS..).step_by(BLOCK).zip(hashes.chunks_mut(BLOCK)) {
            let (rows, values) = (Rows::Range(first..first + hashes.len()), &mut values[..hashes.len()]);
            for source in sources {
                if !matches!(source.feature_type, FeatureType::Text | FeatureType::Tags) {
                    source.fill(&rows, values);
                    absorb_all(hashes, values);
                    continue;
                }
                let mut hashes = hashes.iter_mut();
                source.column.each(&rows, |array, place| {
                    let mut digest = || u64::from(terms.read(array, place)) ^ terms.digest();
                    let own = match text_at(array, place).map(|text| xxh3_64(text.as_bytes())) {
                        Some(bytes) if same == SameText::Bytes => bytes,
                        Some(bytes) => *known.entry(bytes).or_insert_with(digest),
                        None => digest(),
                    };
                    hashes.next().into_iter().for_each(|hash| *hash = mix(*hash ^ own));
                });
            }
        }
    });
    hashes
}

/// Mixes a number into a hash.
#[inline(always)]
pub fn absorb(hash: u64, value: f64) -> u64 {
    mix(hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() })
}

pub fn absorb_all(hashes: &mut [u64], values: &[f64]) {
    dispatch(
        #[inline(always)]
        |_| hashes.iter_mut().zip(values).for_each(|(hash, &value)| *hash = absorb(*hash, value)),
    );
}
