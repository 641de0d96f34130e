//! Turns a feature's profile into the [`Distribution`] that the model stores, with no further pass over the rows.

use std::cmp::Reverse;

use gbm_base::data::Categories;
use gbm_model::model::{Buckets, Distribution};

use super::edges::between;
use super::profile::{CategoryCounts, FeatureProfile};
use super::sketch::ValueSketch;

/// A numeric feature is cut at its deciles.
const NUMBER_BUCKETS: usize = 10;
/// The maximum number of categories or terms that get a bucket each.
const MAX_LISTED: usize = 19;
/// A value with fewer rows may be among the most frequent by luck, and would then seem to have become rarer in new
/// data. Small tables use a lower minimum.
const MIN_ROWS_TO_LIST: usize = 10;

impl FeatureProfile {
    pub fn distribution(&self, rows: usize) -> Distribution {
        match self {
            Self::Numbers(sketch) => numeric_distribution(sketch, rows),
            Self::Categories(CategoryCounts { categories, rows: counts }) => {
                let (counts, missing) = (&counts[..categories.len()], counts[categories.len()]);
                let singletons = counts.iter().filter(|&&count| count == 1).count() as u64;
                let (commonest, counts) = most_frequent(categories, counts, rows, rows - missing);
                let buckets = Buckets::Categories { commonest, singletons };
                Distribution { rows: rows as u64, missing: missing as u64, buckets, counts }
            }
        }
    }
}

/// The totals of a text or tags feature, which the counts of its frequent terms do not give.
#[derive(Clone, Copy)]
pub struct TermTotals {
    pub rows: usize,
    /// The number of rows that are NULL.
    pub missing_rows: usize,
    /// The number of rows that have no terms.
    pub empty_rows: usize,
    /// The number of terms in all the rows, including the rare terms.
    pub terms: usize,
}

impl CategoryCounts {
    /// Returns the distribution of free text or tags, whose frequent terms are counted in `self`.
    pub fn term_distribution(&self, totals: TermTotals) -> Distribution {
        let term_counts = &self.rows[..self.categories.len()];
        let (commonest, mut counts) = most_frequent(&self.categories, term_counts, totals.rows, totals.terms);
        counts.push(totals.empty_rows as u64);
        Distribution {
            rows: totals.rows as u64,
            missing: totals.missing_rows as u64,
            buckets: Buckets::Tokens { commonest },
            counts,
        }
    }
}

/// Cuts a numeric feature into buckets of about equal rows. A value that fills a bucket gets a bucket to itself.
fn numeric_distribution(sketch: &ValueSketch, rows: usize) -> Distribution {
    let (runs, present) = (sketch.runs(), rows - sketch.missing);
    let (mut edges, mut counts, mut rows_below) = (Vec::new(), vec![0], 0);
    // The number of rows at which the next bucket starts, times `NUMBER_BUCKETS` so that it is an integer.
    let mut next_cut = present;
    for (index, run) in runs.iter().enumerate() {
        if index > 0 && (NUMBER_BUCKETS * rows_below >= next_cut || NUMBER_BUCKETS * run.count >= present) {
            edges.push(between(runs[index - 1].values.max, run.values.min));
            counts.push(0);
            next_cut = (NUMBER_BUCKETS * rows_below / present + 1) * present;
        }
        rows_below += run.count;
        counts[edges.len()] += run.count as u64;
    }
    let ends = runs.first().zip(runs.last());
    let range = ends.map_or([f64::INFINITY, f64::NEG_INFINITY], |(first, last)| [first.values.min, last.values.max]);
    Distribution {
        rows: rows as u64,
        missing: sketch.missing as u64,
        buckets: Buckets::Numbers { range, edges },
        counts,
    }
}

/// Returns the most frequent values and their counts. One more count follows, for the remainder of `total`.
fn most_frequent(values: &Categories, counts: &[usize], rows: usize, total: usize) -> (Categories, Vec<u64>) {
    let min_count = (rows / 20).clamp(2, MIN_ROWS_TO_LIST);
    let mut codes: Vec<usize> = (0..counts.len()).filter(|&code| counts[code] >= min_count).collect();
    if codes.len() > MAX_LISTED {
        codes.select_nth_unstable_by_key(MAX_LISTED, |&code| (Reverse(counts[code]), code));
        codes.truncate(MAX_LISTED);
        codes.sort_unstable();
    }
    let mut counts: Vec<u64> = codes.iter().map(|&code| counts[code] as u64).collect();
    counts.push(total as u64 - counts.iter().sum::<u64>());
    (values.take(codes), counts)
}
