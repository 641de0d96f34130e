//! Draws a split that gains nothing itself, but may reveal an interaction below it. See `grower/zero_gain.rs`.

use gbm_base::numeric::math::mix;

use super::info::{SplitCondition, SplitInfo};
use super::search::ColumnSearch;
use crate::tree::histogram::RunningTotals;

/// Draws the bin of a random row. A numeric column is split after that bin, and a categorical column is split between
/// that category and the rest. Returns the split only if its two sides have the same step.
pub(super) fn random_split(search: &ColumnSearch, totals: impl RunningTotals) -> Option<SplitInfo> {
    let ColumnSearch { split_params, feature_bins, column, .. } = *search;
    let (missing_bin, is_numerical) = (feature_bins.missing_bin, feature_bins.edges.is_some());
    let whole = totals.up_to(missing_bin);
    // The last bin that has rows is never drawn, because it would leave no rows on the right.
    let last_used_bin = totals.bins_below(whole.rows);
    let eligible_rows = totals.up_to(last_used_bin.checked_sub(1)?).rows;
    let random_row = mix(search.seed).checked_rem(eligible_rows as u64)?;
    let bin = totals.bins_below(1.0 + random_row as f64);
    let left = if is_numerical { totals.up_to(bin) } else { totals.in_bin(bin) };
    let right = whole - left;

    // The steps need only be equal to within rounding, which moves each row's gradient by up to half a unit.
    let imbalance = left.gradient - whole.gradient * left.hessian / whole.hessian;
    let has_equal_steps = imbalance.abs() <= left.rows.min(right.rows);
    if !(has_equal_steps && split_params.allows_leaf(left) && split_params.allows_leaf(right)) {
        return None;
    }
    let gap_end = (bin + 1..missing_bin).take_while(|&next| totals.in_bin(next).rows == 0.0).last().unwrap_or(bin);
    let condition = match is_numerical {
        true => SplitCondition::Numerical { bin, gap_end },
        false => SplitCondition::Categorical(vec![bin as u32]),
    };
    Some(SplitInfo { gain: 0.0, penalized_gain: 0.0, column, sides: [left, right], condition, missing_left: false })
}
