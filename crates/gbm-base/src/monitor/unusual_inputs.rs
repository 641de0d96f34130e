//! Counts the feature values in a query that differ from the training data, and writes one warning about them.

use std::collections::HashMap;

use crate::error::shorten;

/// The minimum number of scored rows for a warning. On fewer rows, a feature may be unusual by chance.
pub const MIN_ROWS_TO_WARN: usize = 100;
/// A feature gets a warning if it is unusual on at least this fraction of the rows.
const MIN_UNUSUAL_FRACTION: f64 = 0.9;
const MAX_FEATURES_NAMED: usize = 8;

/// The estimated number of rows on which a feature's value differs from the training data, for each way of differing.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnusualCounts {
    /// The value is missing, but the feature was rarely missing in training.
    pub missing: f64,
    /// The value is a category that training did not see.
    pub unseen: f64,
    /// The value is a number outside the expected range.
    pub out_of_range: f64,
}

impl UnusualCounts {
    /// Returns the number of rows that are unusual in any way.
    #[inline]
    pub fn total(&self) -> f64 {
        self.missing + self.unseen + self.out_of_range
    }

    /// Returns the counts multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        Self { missing: factor * self.missing, unseen: factor * self.unseen, out_of_range: factor * self.out_of_range }
    }
}

/// A report on a batch of rows that one model has scored.
#[derive(Debug)]
pub struct ScoredRows<'a> {
    /// An id that distinguishes the models of one query.
    #[doc(hidden)]
    pub model: usize,
    /// The number of rows in the batch.
    #[doc(hidden)]
    pub rows: usize,
    /// The name and counts of each feature that was unusual on most of the rows. The list is usually empty.
    #[doc(hidden)]
    pub unusual: Vec<(&'a str, UnusualCounts)>,
}

/// The counts for a whole query. A single batch can mislead: sorting a table by a column puts all its NULLs together.
#[derive(Debug, Default)]
pub(super) struct UnusualInputs {
    /// The number of rows that each model has scored.
    rows_by_model: HashMap<usize, usize>,
    /// The counts of unusual rows, by feature name and then by model.
    features: HashMap<String, HashMap<usize, UnusualCounts>>,
}

impl UnusualInputs {
    pub fn add(&mut self, batch: &ScoredRows) {
        *self.rows_by_model.entry(batch.model).or_default() += batch.rows;
        for (name, counts) in &batch.unusual {
            let by_model = self.features.entry((*name).into()).or_default();
            add_counts(by_model.entry(batch.model).or_default(), counts);
        }
    }

    /// Returns a warning that names the features that were unusual on nearly all the rows of one model, or on nearly
    /// all the rows of the query.
    pub fn warning(&self) -> Option<String> {
        let total_rows = self.rows_by_model.values().sum();
        let is_nearly_all = |counts: &UnusualCounts, rows: usize| {
            rows >= MIN_ROWS_TO_WARN && counts.total() >= MIN_UNUSUAL_FRACTION * rows as f64
        };
        let mut findings = Vec::new();
        for (name, by_model) in &self.features {
            let mut total = UnusualCounts::default();
            by_model.values().for_each(|counts| add_counts(&mut total, counts));
            if is_nearly_all(&total, total_rows)
                || by_model.iter().any(|(model, counts)| is_nearly_all(counts, self.rows_by_model[model]))
            {
                findings.push(format!("feature '{}' {}", shorten(name), describe_most_common(total)));
            }
        }
        if findings.is_empty() {
            return None;
        }
        alphanumeric_sort::sort_str_slice(&mut findings);
        if findings.len() > MAX_FEATURES_NAMED {
            let others = findings.drain(MAX_FEATURES_NAMED..).count();
            findings.push(format!("so it is with {others} more"));
        }
        Some(format!(
            "On nearly every scored row, unlike in training, {}. The predictions may be wrong. \
             Check how the rows were prepared: the function drift compares them with those of training.",
            findings.join("; ")
        ))
    }
}

fn add_counts(totals: &mut UnusualCounts, counts: &UnusualCounts) {
    totals.missing += counts.missing;
    totals.unseen += counts.unseen;
    totals.out_of_range += counts.out_of_range;
}

fn describe_most_common(UnusualCounts { missing, unseen, out_of_range }: UnusualCounts) -> &'static str {
    if missing >= unseen.max(out_of_range) {
        "is missing"
    } else if unseen >= out_of_range {
        "holds an unseen category"
    } else {
        "is out of range"
    }
}
