//! A split that gains nothing itself, and is made for what may lie below it.

use gbm_base::numeric::math::mix;

use super::{Search, SplitCondition, SplitInfo};
use crate::tree::histogram::Cumulative;

/// A threshold at a random row, or that row's category against the others, if the two sides ask for the same step.
pub(super) fn random(search: &Search, totals: impl Cumulative) -> Option<SplitInfo> {
    let Search { split_params, feature_bins, column, .. } = *search;
    let (values, is_ordered) = (feature_bins.missing, feature_bins.edges.is_some());
    let whole = totals.at(values);
    // The last bin that has rows would leave none above it.
    let rows = totals.at(totals.count_below(whole.rows).checked_sub(1)?).rows;
    let bin = totals.count_below(1.0 + mix(search.seed).checked_rem(rows as u64)? as f64);
    let left = if is_ordered { totals.at(bin) } else { totals.bin(bin) };
    let sides = [left, whole - left];

    // Rounding moves each row's gradient by up to half a unit.
    let is_even = (left.gradient - whole.gradient * left.hessian / whole.hessian).abs() <= left.rows.min(sides[1].rows);
    (is_even && sides.iter().all(|&side| split_params.allows(side))).then_some(())?;
    let last = (bin + 1..values).take_while(|&next| totals.bin(next).rows == 0.0).last().unwrap_or(bin);
    let condition = if is_ordered { SplitCondition::UpTo(bin, last) } else { SplitCondition::Apart(vec![bin as u32]) };
    Some(SplitInfo { gain: 0.0, penalized_gain: 0.0, column, sides, condition, missing_left: false })
}
