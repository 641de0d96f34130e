//! Finds the rows that repeat, from the hashes of their features.
//!
//! Rows are *alike* if they have the same features, and *copies* if they also have the same target. Copies are numbered
//! from 0, so that each gets a different key. The numbers do not depend on the order of the rows, except among rows
//! that are identical in every column, where it cannot matter.

use gbm_base::data::mix_number;
use gbm_base::merge_fields;
use gbm_base::numeric::{Merge, TASK_ROWS, tasks};
use serde::{Deserialize, Serialize};

use crate::state::table::Table;

/// The memory to reserve for [`number_copies`].
pub(crate) const SORT_BYTES_PER_ROW: usize = 16;
const MAX_BUCKETS: usize = 256;

/// How often rows repeat.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DuplicateStats {
    /// The number of distinct pairs of features and target.
    pub distinct_rows: usize,
    /// The number of distinct combinations of features.
    pub distinct_features: usize,
    /// A sum over the rows whose features repeat: the fraction of the other rows with those features that have the
    /// same target. It is in 1,024ths.
    pub same_target: usize,
    /// The same sum for the fraction that have a different target.
    pub different_target: usize,
    /// The greatest common divisor of the distinct rows' numbers of copies.
    pub copies_gcd: Gcd,
}

merge_fields!(DuplicateStats { distinct_rows, distinct_features, same_target, different_target, copies_gcd });

impl DuplicateStats {
    /// Fractions of a row are counted in integers, with this many units to a row, so that their sums are exact.
    pub const UNITS_PER_ROW: usize = 1 << 10;
}

/// A number that merges by taking the greatest common divisor.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gcd(pub usize);

impl Merge for Gcd {
    fn merge(&mut self, Self(other): Self) {
        // This runs once for each distinct row, and the result is nearly always 1 already.
        if self.0 != 1 {
            self.0 = num_integer::gcd(self.0, other);
        }
    }
}

struct HashedRow {
    hash: u64,
    row: u32,
}

/// Returns each row's copy number, and how often rows repeat. The list is empty if no row is a copy of another.
pub(crate) fn number_copies(feature_hashes: &[u64], table: &Table) -> (Vec<u32>, DuplicateStats) {
    let Table { metadata, validation_mask, folds, times, .. } = table;
    let n_rows = feature_hashes.len();
    // Rows that are alike are sorted by target. Copies are then sorted by a hash of their other columns.
    let sort_key = |row: usize| {
        let is_validation = validation_mask.get(row).map_or(0.0, |&is_validation| is_validation.into());
        let fold = folds.get(row).copied().unwrap_or(0.0);
        let other_columns = [metadata.weight_of(row), metadata.offset_of(row), is_validation, fold];
        let other_columns = other_columns.into_iter().chain(times.get(row).copied());
        (metadata.target[row].to_bits(), other_columns.fold(0, mix_number))
    };
    let has_same_target =
        |a: &HashedRow, b: &HashedRow| metadata.target[a.row as usize] == metadata.target[b.row as usize];

    // Rows that are alike fall in the same bucket, so the buckets can be sorted in parallel.
    let n_buckets = n_rows.div_ceil(TASK_ROWS).clamp(1, MAX_BUCKETS);
    let buckets_by_task = tasks::map(tasks::ranges(n_rows, 8 * TASK_ROWS), n_rows, |rows| {
        let capacity = rows.len() / n_buckets * 9 / 8;
        let mut buckets: Vec<_> = (0..n_buckets).map(|_| Vec::with_capacity(capacity)).collect();
        rows.for_each(|row| buckets[((feature_hashes[row] >> 32) as usize * n_buckets) >> 32].push(row as u32));
        buckets
    });
    let search_bucket = |bucket: usize| {
        let rows = buckets_by_task.iter().flat_map(|buckets| &buckets[bucket]);
        let mut rows: Vec<_> = rows.map(|&row| HashedRow { hash: feature_hashes[row as usize], row }).collect();
        rows.sort_unstable_by_key(|hashed| hashed.hash);
        // Each row whose copy number is not 0, with that number.
        let mut later_copies: Vec<(u32, u32)> = Vec::new();
        let mut stats = DuplicateStats::default();
        for alike in rows.chunk_by_mut(|a, b| a.hash == b.hash) {
            if alike.len() > 1 {
                alike.sort_by_cached_key(|hashed| sort_key(hashed.row as usize));
            }
            let mut same_target_pairs = 0;
            for copies in alike.chunk_by(has_same_target) {
                later_copies.extend(copies.iter().map(|hashed| hashed.row).zip(0..).skip(1));
                same_target_pairs += copies.len() as u128 * (copies.len() - 1) as u128;
                stats.distinct_rows += 1;
                stats.copies_gcd.merge(Gcd(copies.len()));
            }
            stats.distinct_features += 1;
            if alike.len() > 1 {
                let same_target =
                    (same_target_pairs * DuplicateStats::UNITS_PER_ROW as u128 / (alike.len() - 1) as u128) as usize;
                stats.same_target += same_target;
                stats.different_target += alike.len() * DuplicateStats::UNITS_PER_ROW - same_target;
            }
        }
        (later_copies, stats)
    };
    let (later_copies, stats): (Vec<_>, Vec<_>) = tasks::map(0..n_buckets, n_rows, search_bucket).into_iter().unzip();
    let stats = DuplicateStats::merge_all(stats).unwrap_or_default();
    let mut copy_numbers = vec![0; if stats.distinct_rows < n_rows { n_rows } else { 0 }];
    later_copies.into_iter().flatten().for_each(|(row, number)| copy_numbers[row as usize] = number);
    (copy_numbers, stats)
}
