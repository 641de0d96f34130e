//! Gives each row a key that depends on its contents and not on its position. Sampling and shuffling use the keys.
//!
//! A key is a hash of the row's features, group and target, plus the row's copy number. It is made in two steps:
//! [`hash_features`] needs the raw columns, and [`finish_keys`] needs all the shard's rows.

use std::collections::BTreeMap;

use gbm_base::data::{ColumnReader, RowMetadata, Rows, TokenSets, mix_number, mix_numbers};
use gbm_base::numeric::math::mix;
use gbm_base::numeric::{TASK_ROWS, tasks};

/// The number of rows whose values are hashed at a time.
const BLOCK_ROWS: usize = 512;

/// Returns a hash of each row's features and group.
///
/// `category_codes` has a list for each of the `readers`, which is empty unless that feature is categorical.
pub(crate) fn hash_features(
    readers: &[ColumnReader],
    category_codes: &[Vec<u32>],
    token_sets: &BTreeMap<usize, TokenSets>,
    rows: &Rows,
    metadata: &RowMetadata,
) -> Vec<u64> {
    let mut hashes = vec![0; rows.len()];
    let hash_block = |(block, hashes): (usize, &mut [u64])| {
        let first_row = block * BLOCK_ROWS;
        let values = &mut [0.0; BLOCK_ROWS][..hashes.len()];
        for codes in category_codes.iter().chain(&metadata.group).filter(|codes| !codes.is_empty()) {
            values.iter_mut().zip(&codes[first_row..]).for_each(|(value, &code)| *value = code.into());
            mix_numbers(hashes, values);
        }
        for (reader, _) in readers.iter().zip(category_codes).filter(|(_, codes)| codes.is_empty()) {
            reader.fill(&rows.block(block, BLOCK_ROWS), values);
            mix_numbers(hashes, values);
        }
        for sets in token_sets.values() {
            (first_row..).zip(&mut *hashes).for_each(|(row, hash)| *hash = mix(*hash ^ sets.digest(row)));
        }
    };
    tasks::for_each(hashes.chunks_mut(TASK_ROWS).enumerate(), rows.len() * readers.len(), |(task, hashes)| {
        let first_block = task * TASK_ROWS / BLOCK_ROWS;
        (first_block..).zip(hashes.chunks_mut(BLOCK_ROWS)).for_each(hash_block);
    });
    hashes
}

/// Turns feature hashes into keys, in place. `copy_numbers` is empty if no row repeats.
pub(crate) fn finish_keys(hashes: &mut [u64], targets: &[f64], copy_numbers: &[u32]) {
    tasks::update(hashes, |row, hash| {
        let copy_number = copy_numbers.get(row).map_or(0, |&number| number.into());
        *hash = mix_number(*hash, targets[row]).wrapping_add(copy_number);
    });
}
