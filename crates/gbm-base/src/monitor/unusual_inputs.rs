//! Adds up what a query's calls found unusual in their rows, and words the one warning about it.

use std::collections::HashMap;

use crate::error::shortened;

/// With fewer rows than this, an unusual column may be chance.
pub const MIN_ROWS_TO_WARN: usize = 100;
/// The share of the rows that counts as nearly all of them.
const MIN_UNUSUAL_SHARE: f64 = 0.9;
const MAX_FEATURES_NAMED: usize = 8;

/// The ways in which a value can be unlike those of training.
#[derive(Clone, Copy, Debug)]
pub enum Oddity {
    Missing,
    Unseen,
    OutOfRange,
}

/// A number of rows for each [`Oddity`].
pub type OddRows = [f64; 3];

/// Some rows that one model has scored.
#[derive(Debug)]
pub struct ScoredRows<'a> {
    /// Tells a query's models apart.
    pub model: usize,
    pub rows: usize,
    /// The features that were unusual on most of the rows. Usually there is none.
    pub unusual: Vec<(&'a str, OddRows)>,
}

/// The totals of one query. A single batch can mislead, as when a table is sorted by a column with some NULLs.
#[derive(Debug, Default)]
pub(super) struct UnusualInputs {
    rows_by_model: HashMap<usize, usize>,
    /// For each feature's name, the odd rows of each model.
    features: HashMap<String, HashMap<usize, OddRows>>,
}

impl UnusualInputs {
    pub fn add(&mut self, scored: &ScoredRows) {
        *self.rows_by_model.entry(scored.model).or_default() += scored.rows;
        for (name, odd_rows) in &scored.unusual {
            add_to(self.features.entry((*name).into()).or_default().entry(scored.model).or_default(), odd_rows);
        }
    }

    /// Names the features that were unusual on nearly all the rows of one model, or of all the models together.
    pub fn warning(&self) -> Option<String> {
        let all_rows = self.rows_by_model.values().sum();
        let is_nearly_all = |odd_rows: &OddRows, rows: usize| {
            rows >= MIN_ROWS_TO_WARN && odd_rows.iter().sum::<f64>() >= MIN_UNUSUAL_SHARE * rows as f64
        };
        let mut findings = Vec::new();
        for (name, by_model) in &self.features {
            let mut total = OddRows::default();
            by_model.values().for_each(|odd_rows| add_to(&mut total, odd_rows));
            if is_nearly_all(&total, all_rows)
                || by_model.iter().any(|(model, odd_rows)| is_nearly_all(odd_rows, self.rows_by_model[model]))
            {
                findings.push(format!("feature '{}' {}", shortened(name), commonest_oddity(total)));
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

fn add_to(total: &mut OddRows, more: &OddRows) {
    total.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

fn commonest_oddity([missing, unseen, out_of_range]: OddRows) -> &'static str {
    if missing >= unseen.max(out_of_range) {
        "is missing"
    } else if unseen >= out_of_range {
        "holds an unseen category"
    } else {
        "is out of range"
    }
}
