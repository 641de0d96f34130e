//! Detects target leakage: a feature that gives the target away by itself.
//!
//! The checks read the range of the targets in each bin of each column. A column's last bin holds its missing values.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::numeric::{Merge, MinMax};
use gbm_shard::requests::target::{BinTargets, TargetsByBin};

use crate::input::BinnedDataset;

const MIN_ROWS: usize = 50;
/// With fewer rows than this in each bin, a bin could have only one target by chance.
const MIN_ROWS_PER_BIN: usize = 5;
/// A label, or the presence of a value, must be decided on at least this many rows.
const MIN_DECIDED_ROWS: usize = 2 * MIN_ROWS_PER_BIN;
/// Each label must be decided on at least this many times as many rows as the column leaves undecided.
const MIN_DECIDED_PER_UNDECIDED: usize = 5;
/// With fewer bins than this, their targets could be in order by chance.
const MIN_ORDERED_BINS: usize = 16;

/// Returns a note on the first feature that leaks the target. `rows` is the number of rows in the table.
pub(super) fn check(dataset: &BinnedDataset, rows: usize) -> Result<Option<String>> {
    let mapper = &dataset.mapper;
    // If there is only one feature, the user must have meant it to predict the target.
    if rows < MIN_ROWS || mapper.features.len() < 2 {
        return Ok(None);
    }
    let is_classifier = !dataset.task.labels.is_empty();
    let targets_by_column = dataset.shard.ask(&TargetsByBin)?;
    let mut suspects = mapper.columns.iter().zip(&targets_by_column).filter(|(_, bins)| !bins.has_overlap);
    let leak = suspects.find_map(|(column, bins)| {
        let is_numeric = column.edges.is_some();
        let relation = if is_copy_of_target(bins, is_numeric, rows) {
            "is a copy of"
        } else if mapper.encoded_features.contains(&column.feature) {
            // Such a column has bins for only the most common categories, so the other checks do not apply.
            return None;
        } else if is_missing_for_one_target(bins) {
            "is missing for just one value of"
        } else if is_classifier && decides_every_label(bins, is_numeric, rows) {
            "settles every label of"
        } else {
            return None;
        };
        Some((&mapper.features[column.feature].name, relation))
    });
    Ok(leak.map(|(feature, relation)| {
        format!(
            "Feature '{feature}' {relation} target '{}', or follows it as closely. \
             If it will not be known when you predict, it is a leak: leave it out.",
            dataset.job.target.name()
        )
    }))
}

/// Whether each bin stands for one target or, in a numeric column, the targets only rise or only fall with the bins.
/// The column must have a value in at least half of the rows.
fn is_copy_of_target(bins: &BinTargets, is_numeric: bool, rows: usize) -> bool {
    let missing_bin = bins.targets.len() - 1;
    let present_rows = rows - bins.rows[missing_bin];
    let ranges: Vec<&MinMax> =
        bins.targets[..missing_bin].iter().filter(|range| range.min_if_any().is_some()).collect();

    let mut min_targets: Vec<f64> = ranges.iter().map(|range| range.min).collect();
    let is_monotone = min_targets.is_sorted() || min_targets.iter().rev().is_sorted();
    min_targets.sort_unstable_by(f64::total_cmp);
    min_targets.dedup();
    let distinct_targets = min_targets.len();

    let is_one_to_one = distinct_targets == ranges.len().max(2)
        && ranges.iter().all(|range| range.min == range.max)
        && present_rows >= MIN_ROWS_PER_BIN * ranges.len();
    let follows_target = is_numeric && is_monotone && distinct_targets >= MIN_ORDERED_BINS;
    2 * present_rows >= rows && (is_one_to_one || follows_target)
}

/// Whether the bin decides the label of nearly every row, as the amount of a refund decides whether there was one.
///
/// A few rows may be undecided, because a value may be missing, and a threshold may fall within a bin.
fn decides_every_label(bins: &BinTargets, is_numeric: bool, rows: usize) -> bool {
    let missing_bin = bins.targets.len() - 1;
    let present_rows = rows - bins.rows[missing_bin];
    let filled_bins: Vec<(&MinMax, usize)> =
        bins.targets[..missing_bin].iter().zip(bins.rows.iter().copied()).filter(|&(_, rows)| rows > 0).collect();

    let mut decided_rows_by_label = BTreeMap::<u64, usize>::new();
    let mut undecided_rows = bins.rows[missing_bin];
    for &(labels, bin_rows) in &filled_bins {
        if labels.min == labels.max {
            *decided_rows_by_label.entry(labels.min as u64).or_default() += bin_rows;
        } else {
            undecided_rows += bin_rows;
        }
    }

    let min_labels = || filled_bins.iter().map(|(labels, _)| labels.min);
    let is_beyond_chance = match is_numeric {
        true => min_labels().is_sorted_by(f64::le) || min_labels().is_sorted_by(f64::ge),
        false => present_rows >= MIN_ROWS_PER_BIN * filled_bins.len(),
    };
    let min_decided_rows = MIN_DECIDED_ROWS.max(MIN_DECIDED_PER_UNDECIDED * undecided_rows);
    is_beyond_chance
        && decided_rows_by_label.len() >= 2
        && decided_rows_by_label.values().all(|&decided_rows| decided_rows >= min_decided_rows)
}

/// Whether the value is missing exactly when the target has one value, as a leaving date is for customers who stayed.
fn is_missing_for_one_target(bins: &BinTargets) -> bool {
    let Some((missing_range, present_ranges)) = bins.targets.split_last() else { return false };
    let Some((&missing_rows, present_rows)) = bins.rows.split_last() else { return false };
    let present_range = MinMax::merge_all(present_ranges.iter().copied()).unwrap_or_default();
    missing_rows.min(present_rows.iter().sum()) >= MIN_DECIDED_ROWS
        && missing_range.min == missing_range.max
        && !(present_range.min..=present_range.max).contains(&missing_range.min)
}
