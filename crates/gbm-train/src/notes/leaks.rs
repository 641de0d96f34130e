//! Notices a feature that gives the target away.

use std::collections::BTreeMap;

use gbm_base::Result;
use gbm_base::numeric::{Extent, Merge};
use gbm_shard::requests::target::{BinTargets, TargetsByBin};

use crate::input::BinnedDataset;

const MIN_ROWS: usize = 50;
/// Chance can give a few rows one target, or put a few bins in order.
const MIN_ROWS_OF_A_VALUE: usize = 5;
const MIN_ORDERED_BINS: usize = 16;

/// With one feature, nothing else could have been meant to predict the target.
pub(super) fn check(dataset: &BinnedDataset, rows: usize) -> Result<Option<String>> {
    let mapper = &dataset.mapper;
    if rows < MIN_ROWS || mapper.features.len() < 2 {
        return Ok(None);
    }
    let found = dataset.shard.ask(&TargetsByBin)?;
    let leak = mapper.columns.iter().zip(&found).filter(|(_, own)| !own.has_overlap).find_map(|(column, own)| {
        let how = match () {
            _ if is_copy(own, column.edges.is_some(), rows) => "is a copy of",
            _ if mapper.encoded.contains(&column.feature) => return None,
            _ if is_missing_for_one_target(own) => "is missing for just one value of",
            _ if !dataset.task.labels.is_empty() && parts_labels(own, column.edges.is_some(), rows) => {
                "settles every label of"
            }
            _ => return None,
        };
        Some((&mapper.features[column.feature].name, how))
    });
    Ok(leak.map(|(feature, how)| {
        format!(
            "Feature '{feature}' {how} target '{}', or follows it as closely. \
             If it will not be known when you predict, it is a leak: leave it out.",
            dataset.job.target.name()
        )
    }))
}

/// Whether each value stands for one target, or the targets only rise or only fall with it.
fn is_copy(BinTargets { targets, rows: in_bins, .. }: &BinTargets, is_ordered: bool, rows: usize) -> bool {
    let filled: Vec<&Extent> = targets[..targets.len() - 1].iter().filter(|own| own.least().is_some()).collect();
    let present = rows - in_bins[in_bins.len() - 1];
    let mut lows: Vec<f64> = filled.iter().map(|own| own.low).collect();
    let is_monotone = lows.is_sorted() || lows.iter().rev().is_sorted();
    lows.sort_unstable_by(f64::total_cmp);
    lows.dedup();
    let is_one_to_one = lows.len() == filled.len().max(2)
        && filled.iter().all(|own| own.low == own.high)
        && present >= MIN_ROWS_OF_A_VALUE * filled.len();
    let is_smooth = is_ordered && is_monotone && lows.len() >= MIN_ORDERED_BINS;
    2 * present >= rows && (is_one_to_one || is_smooth)
}

/// As a refund's amount does for whether there was one, or the reason for it. A threshold may fall within a bin.
fn parts_labels(BinTargets { targets, rows: in_bins, .. }: &BinTargets, is_ordered: bool, rows: usize) -> bool {
    let filled: Vec<_> = targets[..targets.len() - 1].iter().zip(in_bins).filter(|(_, rows)| **rows > 0).collect();
    let (present, mixed) = (rows - in_bins[in_bins.len() - 1], filled.iter().filter(|(own, _)| own.low < own.high));
    let mut by_label = BTreeMap::<u64, usize>::new();
    for (own, rows) in filled.iter().filter(|(own, _)| own.low == own.high) {
        *by_label.entry(own.low as u64).or_default() += **rows;
    }
    let is_sorted_by = |order: fn(&f64, &f64) -> bool| filled.iter().map(|(own, _)| own.low).is_sorted_by(order);
    let is_no_chance = match is_ordered {
        true => is_sorted_by(f64::le) || is_sorted_by(f64::ge),
        false => present >= MIN_ROWS_OF_A_VALUE * filled.len(),
    };
    let unsettled = rows - present + mixed.map(|(_, rows)| **rows).sum::<usize>();
    let is_common = |rows: &usize| *rows >= (2 * MIN_ROWS_OF_A_VALUE).max(5 * unsettled);
    is_no_chance && by_label.len() >= 2 && by_label.values().all(is_common)
}

/// As the date of leaving is for those who stayed.
fn is_missing_for_one_target(BinTargets { targets, rows, .. }: &BinTargets) -> bool {
    let Some(((missing, others), (&missing_rows, other_rows))) = targets.split_last().zip(rows.split_last()) else {
        return false;
    };
    let others = Extent::merge_all(others.iter().copied()).unwrap_or_default();
    missing_rows.min(other_rows.iter().sum()) >= 2 * MIN_ROWS_OF_A_VALUE
        && missing.low == missing.high
        && !(others.low..=others.high).contains(&missing.low)
}
