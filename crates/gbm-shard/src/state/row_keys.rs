//! Gives each row a key that follows from its contents, which is where all of training's randomness comes from.
//!
//! A key is a hash of the row's features, group and target, plus which copy of those it is. Which of two identical rows
//! is the first cannot matter, since they are identical.

use std::collections::BTreeMap;

use gbm_base::data::{Dataset, Rows, Source, TokenSets, absorb, absorb_all};
use gbm_base::merge_fields;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::{Merge, TASK_ROWS, tasks};
use serde::{Deserialize, Serialize};

const BLOCK: usize = 512;
/// Shares of a row are counted in these parts.
const PARTS: usize = 1 << 10;

/// How the rows repeat. Rows are alike if they have the same features, and copies if they also have the same target.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DuplicateStats {
    pub distinct_rows: usize,
    pub distinct_features: usize,
    /// Summed over the rows that are like any other: the shares of those others that are copies, and that are not.
    pub same_target: usize,
    pub different_target: usize,
    /// What the number of copies of every row is a multiple of.
    pub copies_gcd: Gcd,
}

/// A greatest common divisor.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gcd(pub usize);

merge_fields!(DuplicateStats { distinct_rows, distinct_features, same_target, different_target, copies_gcd });

impl Merge for Gcd {
    fn merge(&mut self, Self(other): Self) {
        // This runs once for each distinct row, and the result is nearly always 1 already.
        if self.0 != 1 {
            self.0 = num_integer::gcd(self.0, other);
        }
    }
}

/// A hash of each row's features and group. `codes` has those of each categorical feature.
pub(crate) fn hash_features(
    sources: &[Source],
    codes: &[Vec<u32>],
    bags: &BTreeMap<usize, TokenSets>,
    rows: &Rows,
    dataset: &Dataset,
) -> Vec<u64> {
    let mut hashes = vec![0; rows.len()];
    let of_block = |(index, hashes): (usize, &mut [u64])| {
        let values = &mut [0.0; BLOCK][..hashes.len()];
        for codes in codes.iter().chain(&dataset.group).filter(|codes| !codes.is_empty()) {
            values.iter_mut().zip(&codes[index * BLOCK..]).for_each(|(value, &code)| *value = code.into());
            absorb_all(hashes, values);
        }
        for (source, _) in sources.iter().zip(codes).filter(|(_, codes)| codes.is_empty()) {
            source.fill(&rows.block(index, BLOCK), values);
            absorb_all(hashes, values);
        }
        for bags in bags.values() {
            (index * BLOCK..).zip(&mut *hashes).for_each(|(row, hash)| *hash = mix(*hash ^ bags.digest(row)));
        }
    };
    tasks::each(hashes.chunks_mut(TASK_ROWS).enumerate(), rows.len() * sources.len(), |(task, hashes)| {
        (task * TASK_ROWS / BLOCK..).zip(hashes.chunks_mut(BLOCK)).for_each(of_block);
    });
    hashes
}

/// From the hashes of the features: each row's key, which copy it is, and how the rows repeat.
pub(crate) fn number_copies(
    mut hashes: Vec<u64>,
    dataset: &Dataset,
    marks: &[bool],
    folds: &[f64],
) -> (Vec<u64>, Vec<u32>, DuplicateStats) {
    // Copies that differ in an option are numbered in the order of their options.
    let order = |row: usize| {
        let (mark, fold) = (marks.get(row).map_or(0.0, |&mark| mark.into()), folds.get(row).copied().unwrap_or(0.0));
        (
            dataset.target[row].to_bits(),
            [dataset.weight_of(row), dataset.offset_of(row), mark, fold].into_iter().fold(0, absorb),
        )
    };
    // Rows that are alike share a bucket, so the buckets can be sorted side by side.
    let (rows, buckets) = (hashes.len(), hashes.len().div_ceil(TASK_ROWS).clamp(1, 256));
    let scattered = tasks::map(tasks::ranges(rows, 8 * TASK_ROWS), rows, |rows| {
        let mut scattered: Vec<_> = (0..buckets).map(|_| Vec::with_capacity(rows.len() / buckets * 9 / 8)).collect();
        rows.for_each(|row| scattered[((hashes[row] >> 32) as usize * buckets) >> 32].push(row as u32));
        scattered
    });
    let of_bucket = |bucket: usize| {
        let members = scattered.iter().flat_map(|part| &part[bucket]);
        let mut members: Vec<(u64, u32)> = members.map(|&row| (hashes[row as usize], row)).collect();
        members.sort_unstable_by_key(|&(hash, _)| hash);
        let (mut later_copies, mut repeats) = (Vec::new(), DuplicateStats::default());
        for alike in members.chunk_by_mut(|a, b| a.0 == b.0) {
            if alike.len() > 1 {
                alike.sort_by_cached_key(|&(_, row)| order(row as usize));
            }
            let (others, mut pairs) = (alike.len() - 1, 0);
            for copies in alike.chunk_by(|a, b| dataset.target[a.1 as usize] == dataset.target[b.1 as usize]) {
                later_copies.extend(copies.iter().map(|&(_, row)| row).zip(0..).skip(1));
                pairs += copies.len() as u128 * (copies.len() - 1) as u128;
                repeats.distinct_rows += 1;
                repeats.copies_gcd.merge(Gcd(copies.len()));
            }
            repeats.distinct_features += 1;
            if others > 0 {
                let copies = (pairs * PARTS as u128 / others as u128) as usize;
                (repeats.same_target, repeats.different_target) =
                    (repeats.same_target + copies, repeats.different_target + alike.len() * PARTS - copies);
            }
        }
        (later_copies, repeats)
    };
    let (later_copies, repeats): (Vec<Vec<(u32, u32)>>, Vec<_>) =
        tasks::map(0..buckets, rows, of_bucket).into_iter().unzip();
    let repeats = DuplicateStats::merge_all(repeats).unwrap_or_default();
    let mut copies = vec![0; if repeats.distinct_rows < rows { rows } else { 0 }];
    later_copies.into_iter().flatten().for_each(|(row, copy)| copies[row as usize] = copy);
    tasks::update(&mut hashes, |row, hash| {
        *hash = absorb(*hash, dataset.target[row]).wrapping_add(copies.get(row).map_or(0, |&copy| copy.into()));
    });
    (hashes, copies, repeats)
}
