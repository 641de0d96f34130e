//! The best division of a column's categories into two sets.
//!
//! Sorted by their steps, the best sets are a prefix and the rest. Categories with too few rows for their step to
//! mean anything move together, and those that the leaf lacks follow the missing values.

use super::{Search, SplitCondition, SplitInfo};
use crate::loss::gradients::GradientSum;
use crate::tree::histogram::Cumulative;

/// Stands for all the rare categories.
const RARE: usize = usize::MAX;

pub(super) fn best(search: &Search, totals: impl Cumulative) -> Option<SplitInfo> {
    let Search { split_params, feature_bins, .. } = *search;
    let whole = totals.at(feature_bins.missing);
    let least = split_params.min_rows / 2.0;
    let is_rare = |bin: usize| bin != feature_bins.missing && totals.bin(bin).rows < least;
    let present = || (0..=feature_bins.missing).filter(|&bin| totals.bin(bin).rows > 0.0);

    // A small category's step is drawn towards the leaf's.
    let mean = whole.gradient / whole.hessian.max(1.0);
    let prior = (split_params.min_rows - 1.0) / 2.0 * whole.hessian / whole.rows;
    let key = |sums: GradientSum| (sums.gradient - mean * sums.hessian) / (sums.hessian + prior).max(1.0);
    let (mut items, mut rare) = (Vec::with_capacity(feature_bins.missing + 1), GradientSum::default());
    for bin in present() {
        match is_rare(bin) {
            true => rare = rare + totals.bin(bin),
            false => items.push((key(totals.bin(bin)), bin)),
        }
    }
    items.extend((rare.rows > 0.0).then(|| (key(rare), RARE)));
    items.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let (mut left, mut best) = (GradientSum::default(), None);
    for (index, &(_, bin)) in items.iter().enumerate() {
        left = left + if bin == RARE { rare } else { totals.bin(bin) };
        let score = split_params.score([left, whole - left], search.bounds, 0);
        if let Some(score) = score.filter(|&score| best.is_none_or(|(best, _, _)| score > best)) {
            best = Some((score, index + 1, left));
        }
    }
    let (score, count, left) = best?;
    let gain = split_params.gain(score, whole, search.bounds)?;
    let penalized_gain = (gain - split_params.category_penalty * items.len().saturating_sub(4) as f64).max(gain * 1e-3);
    if penalized_gain <= search.to_beat {
        return None;
    }
    let missing_left = match items.iter().position(|item| item.1 == feature_bins.missing) {
        Some(index) => index < count,
        None => 2.0 * left.rows >= whole.rows,
    };
    let mut apart = Vec::new();
    for &(_, bin) in if missing_left { &items[count..] } else { &items[..count] } {
        match bin {
            RARE => apart.extend(present().filter(|&bin| is_rare(bin)).map(|bin| bin as u32)),
            _ => apart.push(bin as u32),
        }
    }
    Some(SplitInfo {
        gain,
        penalized_gain,
        column: search.column,
        sides: [left, whole - left],
        condition: SplitCondition::Apart(apart),
        missing_left,
    })
}
