//! The population stability index, which measures how far a feature's distribution has drifted since training.
//!
//! The index is the sum over buckets of `(new - old) * ln(new / old)`, where `old` is a bucket's fraction of the
//! training rows and `new` is its fraction of the new rows.

use std::cmp::Reverse;
use std::ops::Add;

use gbm_base::merge_fields;
use serde::{Deserialize, Serialize};

use crate::model::{Buckets, Distribution};

/// Chance alone gives an index of about `(buckets - 1) * (1 / old rows + 1 / new rows)`. With few rows, buckets are
/// merged until that noise is below this limit.
const MAX_NOISE: f64 = 0.025;

/// The new rows of one feature, counted in the buckets of its [`Distribution`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ObservedCounts {
    /// The number of rows with a missing value.
    pub missing: usize,
    /// The number of rows with an unseen category, or a number outside the range of training. They are in no bucket.
    pub novel: usize,
    /// The number of rows in each bucket.
    pub counts: Vec<usize>,
}

merge_fields!(ObservedCounts { missing, novel, counts });

/// One quantity, measured on the training rows and on the new rows.
#[derive(Clone, Copy, Default)]
struct OldAndNew {
    old: f64,
    new: f64,
}

impl Add for OldAndNew {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { old: self.old + other.old, new: self.new + other.new }
    }
}

impl ObservedCounts {
    /// Returns the index of these counts against the training distribution. `new_rows` is the number of rows counted.
    pub fn stability_index(&self, new_rows: usize, trained: &Distribution) -> f64 {
        let rows = OldAndNew { old: trained.rows as f64, new: new_rows as f64 };
        let missing = OldAndNew { old: trained.missing as f64 / rows.old, new: self.missing as f64 / rows.new };
        let old_in_buckets = 1.0 - missing.old;
        let new_in_buckets = (new_rows - self.missing - self.novel) as f64 / rows.new;
        let old_counts = trained.counts.iter().map(|&count| count as f64);
        let old_fractions = apportion(old_in_buckets, old_counts.clone());
        let new_fractions = apportion(new_in_buckets, self.counts.iter().map(|&count| count as f64));
        let mut buckets: Vec<_> = old_fractions.zip(new_fractions).map(|(old, new)| OldAndNew { old, new }).collect();
        let max_buckets = ((MAX_NOISE / (1.0 / rows.old + 1.0 / rows.new)) as usize).max(2);

        // Some new rows are novel even without drift: as many as the training rows that would be novel among the other
        // training rows. Those are the minimum and the maximum, or the singleton categories. Their fraction moves from
        // the old buckets to `novel.old`, up to the fraction that was observed.
        let mut novel = OldAndNew { old: 0.0, new: self.novel as f64 / rows.new };
        match &trained.buckets {
            Buckets::Numbers { .. } => {
                novel.old = (2.0 / rows.old).min(novel.new).min(old_in_buckets);
                for bucket in buckets.iter_mut().filter(|bucket| bucket.old > 0.0) {
                    bucket.old *= 1.0 - novel.old / old_in_buckets;
                }
                merge_neighbours(&mut buckets, max_buckets);
            }
            Buckets::Categories { commonest, singletons } => {
                let others = &mut buckets[commonest.len()];
                novel.old = (*singletons as f64 / rows.old).min(novel.new).min(others.old);
                others.old -= novel.old;
                merge_rare_values(&mut buckets, &trained.counts[..commonest.len()], max_buckets);
            }
            Buckets::Tokens { commonest } => {
                merge_rare_values(&mut buckets, &trained.counts[..commonest.len()], max_buckets);
            }
        }
        // A row of free text or tags is counted once for each token, so the counts can exceed the rows.
        let counted = OldAndNew {
            old: rows.old.max(old_counts.sum()),
            new: rows.new.max(self.counts.iter().sum::<usize>() as f64),
        };
        let outside_buckets = index_term(missing, rows) + index_term(novel, rows);
        outside_buckets + buckets.into_iter().map(|bucket| index_term(bucket, counted)).sum::<f64>()
    }
}

/// Divides `fraction` into parts that are proportional to `counts`.
fn apportion(fraction: f64, counts: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
    let total = counts.clone().sum::<f64>().max(1.0);
    counts.map(move |count| fraction * count / total)
}

/// Returns one bucket's term of the index. To keep the term finite, each side's fraction is raised to that of half a
/// row, but never above the other side's fraction.
fn index_term(fractions: OldAndNew, sample_sizes: OldAndNew) -> f64 {
    let old = fractions.old.max((0.5 / sample_sizes.old).min(fractions.new));
    let new = fractions.new.max((0.5 / sample_sizes.new).min(fractions.old));
    if old == new { 0.0 } else { (new - old) * libm::log(new / old) }
}

/// Merges the two neighbouring buckets with the fewest training rows, repeatedly, until `max_buckets` remain.
fn merge_neighbours(buckets: &mut Vec<OldAndNew>, max_buckets: usize) {
    while buckets.len() > max_buckets {
        let merged_size = |&second: &usize| buckets[second - 1].old + buckets[second].old;
        let second = (1..buckets.len()).min_by(|a, b| merged_size(a).total_cmp(&merged_size(b))).unwrap_or(1);
        let removed = buckets.remove(second);
        buckets[second - 1] = buckets[second - 1] + removed;
    }
}

/// Keeps the `max_buckets - 1` commonest values, and empties the other values' buckets into the bucket for all others.
/// `training_counts` covers the listed values, whose buckets come just before that one.
fn merge_rare_values(buckets: &mut [OldAndNew], training_counts: &[u64], max_buckets: usize) {
    let others = training_counts.len();
    let mut commonest_first: Vec<usize> = (0..others).collect();
    commonest_first.sort_by_key(|&bucket| Reverse(training_counts[bucket]));
    for &rare in commonest_first.iter().skip(max_buckets - 1) {
        let removed = std::mem::take(&mut buckets[rare]);
        buckets[others] = buckets[others] + removed;
    }
}
