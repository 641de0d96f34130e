//! Finds the best way to divide a column's categories into two sets.
//!
//! When the categories are sorted by their steps, the best split is between a prefix and the rest. Rare categories,
//! which have too few rows for their steps to mean anything, move as one group. Categories that the leaf lacks go to
//! the same side as the missing values.

use super::info::{SplitCondition, SplitInfo};
use super::search::ColumnSearch;
use crate::loss::gradients::GradientSum;
use crate::tree::histogram::RunningTotals;

/// A bin number that stands for the group of all the rare categories.
const RARE: usize = usize::MAX;
/// The penalty for many categories applies only to those beyond this number.
const UNPENALIZED_CATEGORIES: usize = 4;
/// The penalty never takes a gain below this fraction of itself.
const MIN_GAIN_FRACTION: f64 = 1e-3;

pub(super) fn best_split(search: &ColumnSearch, totals: impl RunningTotals) -> Option<SplitInfo> {
    let ColumnSearch { split_params, feature_bins, .. } = *search;
    let whole = totals.up_to(feature_bins.missing_bin);
    let rare_rows = split_params.min_rows / 2.0;
    let is_rare = |bin: usize| bin != feature_bins.missing_bin && totals.in_bin(bin).rows < rare_rows;
    let present_bins = || (0..=feature_bins.missing_bin).filter(|&bin| totals.in_bin(bin).rows > 0.0);

    // The prior smooths the step of a small category towards the step of the whole leaf.
    let mean = whole.gradient / whole.hessian.max(1.0);
    let prior_hessian = (split_params.min_rows - 1.0) / 2.0 * whole.hessian / whole.rows;
    let sort_key = |sums: GradientSum| (sums.gradient - mean * sums.hessian) / (sums.hessian + prior_hessian).max(1.0);
    let (mut sorted, mut rare) = (Vec::with_capacity(feature_bins.missing_bin + 1), GradientSum::default());
    for bin in present_bins() {
        match is_rare(bin) {
            true => rare = rare + totals.in_bin(bin),
            false => sorted.push((sort_key(totals.in_bin(bin)), bin)),
        }
    }
    sorted.extend((rare.rows > 0.0).then(|| (sort_key(rare), RARE)));
    sorted.sort_unstable_by(|(a_key, a_bin), (b_key, b_bin)| a_key.total_cmp(b_key).then(a_bin.cmp(b_bin)));

    let (mut left, mut best) = (GradientSum::default(), None);
    for (index, &(_, bin)) in sorted.iter().enumerate() {
        left = left + if bin == RARE { rare } else { totals.in_bin(bin) };
        let score = split_params.split_score([left, whole - left], search.bounds, 0);
        if let Some(score) = score.filter(|&score| best.is_none_or(|(best_score, _, _)| score > best_score)) {
            best = Some((score, index + 1, left));
        }
    }
    let (score, left_count, left) = best?;
    let gain = split_params.gain(score, whole, search.bounds)?;
    let penalty = split_params.category_penalty * sorted.len().saturating_sub(UNPENALIZED_CATEGORIES) as f64;
    let penalized_gain = (gain - penalty).max(gain * MIN_GAIN_FRACTION);
    if penalized_gain <= search.gain_to_beat {
        return None;
    }
    // If the leaf has no missing values, any that appear later go to the larger side.
    let missing_left = match sorted.iter().position(|&(_, bin)| bin == feature_bins.missing_bin) {
        Some(index) => index < left_count,
        None => 2.0 * left.rows >= whole.rows,
    };
    let mut listed_bins = Vec::new();
    for &(_, bin) in if missing_left { &sorted[left_count..] } else { &sorted[..left_count] } {
        match bin {
            RARE => listed_bins.extend(present_bins().filter(|&bin| is_rare(bin)).map(|bin| bin as u32)),
            _ => listed_bins.push(bin as u32),
        }
    }
    Some(SplitInfo {
        gain,
        penalized_gain,
        column: search.column,
        sides: [left, whole - left],
        condition: SplitCondition::Categorical(listed_bins),
        missing_left,
    })
}
