//! Chooses the vocabulary of a text or tags feature: the terms that occur in most rows.
//!
//! Most terms occur only once, and a list of them all could outgrow the table. So the shard first counts terms in hash
//! buckets, and then lists only the terms in the fullest buckets.

use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_model::model::Distribution;
use gbm_shard::Shard;
use gbm_shard::requests::vocabulary::{CountTerms, TallyTermHashes};
use gbm_tree::binning::{CategoryCounts, TermTotals};

/// The most terms in one feature's vocabulary.
const MAX_TERMS: usize = 1 << 16;
/// A term must occur in at least this many rows.
pub(crate) const MIN_TERM_ROWS: usize = 2;
const BUCKETS_PER_ROW: usize = 256;
const MAX_BUCKETS: usize = 1 << 22;

pub(super) struct Vocabulary {
    pub terms: Categories,
    /// An estimate of the number of distinct texts, or of distinct sets of tags.
    pub distinct_values: f64,
    /// The distribution that the model stores for `drift`.
    pub distribution: Distribution,
}

/// Returns the vocabulary of `feature`, in a table of `rows` rows.
pub(super) fn choose_vocabulary(shard: &dyn Shard, feature: usize, rows: usize) -> Result<Vocabulary> {
    let buckets = (BUCKETS_PER_ROW * rows).next_power_of_two().min(MAX_BUCKETS);
    let tally = shard.ask(&TallyTermHashes { feature, buckets })?;
    let min_rows = min_bucket_rows(&tally.bucket_rows);
    let bucket_mask = tally.bucket_rows.iter().map(|&rows| rows >= min_rows).collect();

    let counts = shard.ask(&CountTerms { feature, bucket_mask })?;
    let distribution = counts.term_distribution(TermTotals {
        rows,
        missing_rows: tally.null_rows,
        empty_rows: tally.empty_rows,
        terms: tally.bucket_rows.iter().sum(),
    });
    let CategoryCounts { categories, rows: term_rows } = counts;
    let mut codes: Vec<usize> = (0..categories.len()).filter(|&code| term_rows[code] >= MIN_TERM_ROWS).collect();
    codes.sort_by_key(|&code| Reverse(term_rows[code]));
    codes.truncate(MAX_TERMS);
    codes.sort_unstable();
    let distinct_values = tally.distinct_values.estimate_distinct();
    Ok(Vocabulary { terms: categories.take(codes), distinct_values, distribution })
}

/// Returns the count that a bucket needs for its terms to be listed. About `MAX_TERMS` buckets reach it, if so many
/// are in use.
fn min_bucket_rows(bucket_rows: &[usize]) -> usize {
    let mut counts: Vec<usize> = bucket_rows.iter().copied().filter(|&rows| rows >= MIN_TERM_ROWS).collect();
    let cutoff = match counts.len() > MAX_TERMS {
        true => *counts.select_nth_unstable_by_key(MAX_TERMS, |&rows| Reverse(rows)).1,
        false => MIN_TERM_ROWS,
    };
    // If the buckets are crowded, those that tie at the cutoff could hold most of the table's terms.
    let has_too_many_ties = counts.iter().filter(|&&rows| rows >= cutoff).count() > 4 * MAX_TERMS;
    cutoff + usize::from(has_too_many_ties)
}
