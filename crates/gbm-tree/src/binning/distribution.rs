//! Makes what a model remembers of a feature from its profile, with no further pass over the rows.

use std::cmp::Reverse;

use gbm_base::data::Categories;
use gbm_model::model::{Buckets, Distribution};

use super::edges::between;
use super::{CategoryCounts, FeatureProfile, ValueSketch};

/// Numbers are cut at their deciles.
const NUMBER_BUCKETS: usize = 10;
const MAX_LISTED: usize = 19;
/// A rarer value may be among the commonest by luck, and would then seem to have become rarer.
const MIN_ROWS_TO_LIST: usize = 10;

impl FeatureProfile {
    pub fn distribution(&self, rows: usize) -> Distribution {
        match self {
            Self::Numbers(sketch) => of_numbers(sketch, rows),
            Self::Categories(CategoryCounts { categories, rows: counts }) => {
                let (counts, missing) = (&counts[..categories.len()], counts[categories.len()]);
                let singletons = counts.iter().filter(|&&count| count == 1).count() as u64;
                let (commonest, counts) = commonest(categories, counts, rows, rows - missing);
                let buckets = Buckets::Categories { commonest, singletons };
                Distribution { rows: rows as u64, missing: missing as u64, buckets, counts }
            }
        }
    }
}

impl CategoryCounts {
    /// Of free text or tags, whose common terms these are. `terms` counts those of every row, rare ones too.
    pub fn term_distribution(&self, rows: usize, [missing, empty]: [usize; 2], terms: usize) -> Distribution {
        let (commonest, mut counts) = commonest(&self.categories, &self.rows[..self.categories.len()], rows, terms);
        counts.push(empty as u64);
        Distribution { rows: rows as u64, missing: missing as u64, buckets: Buckets::Terms { commonest }, counts }
    }
}

/// A value that fills a bucket by itself shares it with no other.
fn of_numbers(sketch: &ValueSketch, rows: usize) -> Distribution {
    let (runs, present) = (sketch.runs(), rows - sketch.missing);
    let (mut edges, mut counts, mut below) = (Vec::new(), vec![0], 0);
    let mut next_cut = present;
    for (index, run) in runs.iter().enumerate() {
        if index > 0 && (NUMBER_BUCKETS * below >= next_cut || NUMBER_BUCKETS * run.count >= present) {
            edges.push(between(runs[index - 1].values.high, run.values.low));
            counts.push(0);
            next_cut = (NUMBER_BUCKETS * below / present + 1) * present;
        }
        below += run.count;
        counts[edges.len()] += run.count as u64;
    }
    let ends = runs.first().zip(runs.last());
    let range = ends.map_or([f64::INFINITY, f64::NEG_INFINITY], |(first, last)| [first.values.low, last.values.high]);
    Distribution {
        rows: rows as u64,
        missing: sketch.missing as u64,
        buckets: Buckets::Numbers { range, edges },
        counts,
    }
}

/// The commonest values, and their counts followed by what is left of the `total`.
fn commonest(values: &Categories, counts: &[usize], rows: usize, total: usize) -> (Categories, Vec<u64>) {
    let fewest = (rows / 20).clamp(2, MIN_ROWS_TO_LIST);
    let mut codes: Vec<usize> = (0..counts.len()).filter(|&code| counts[code] >= fewest).collect();
    if codes.len() > MAX_LISTED {
        codes.select_nth_unstable_by_key(MAX_LISTED, |&code| (Reverse(counts[code]), code));
        codes.truncate(MAX_LISTED);
        codes.sort_unstable();
    }
    let mut counts: Vec<u64> = codes.iter().map(|&code| counts[code] as u64).collect();
    counts.push(total as u64 - counts.iter().sum::<u64>());
    (values.take(codes), counts)
}
