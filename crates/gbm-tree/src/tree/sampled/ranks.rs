//! Numbers a column's categories in the order of their gradients, so that a threshold can split them.
//!
//! Training ranks each column again from time to time. Once the categories' main effects have been fitted, the ranks
//! follow their interactions with other columns.

use gbm_model::model::{Decision, Encoding};

use super::columns::missing_byte;
use crate::binning::FeatureBins;
use crate::loss::gradients::GradientSum;

/// A column with up to this many categories needs no ranks, because thresholds on its bins give every split.
const MAX_UNRANKED_CATEGORIES: usize = 2;
/// A split lists its categories if the column has up to this many. Otherwise it refers to an encoding of the ranks.
const MAX_LISTED_CATEGORIES: usize = 32;
/// A category's step is shrunk towards that of all the rows, as if it had this many more of them.
const PRIOR_ROWS: f64 = 5.0;

pub struct CategoryRanks {
    /// The rank of each bin. Categories with no rows share the highest rank with the missing values. If there are more
    /// categories than a byte can number, neighbours in the order share a rank too.
    pub by_bin: Vec<u8>,
    /// The index of the [encoding](Self::to_encoding) that splits refer to. Without one, they list their categories.
    pub encoding: Option<usize>,
}

impl CategoryRanks {
    pub fn are_needed(feature_bins: &FeatureBins) -> bool {
        feature_bins.edges.is_none() && feature_bins.missing_bin > MAX_UNRANKED_CATEGORIES
    }

    /// Returns whether a column has too many categories for its splits to list them.
    pub fn need_encoding(feature_bins: &FeatureBins) -> bool {
        feature_bins.missing_bin > MAX_LISTED_CATEGORIES
    }

    /// Ranks a column's categories, given the sums of each bin's rows on the two sides of a split on another column.
    ///
    /// They are ranked by their steps, unless they differ more in how their steps change from one side to the other, as
    /// when each store has a different slope on price.
    pub fn from_sums(feature_bins: &FeatureBins, bin_sums: &[[GradientSum<i64>; 2]]) -> Self {
        let total = |side: usize| bin_sums.iter().fold(GradientSum::default(), |total, sums| total + sums[side]);
        let (side_totals, whole) = ([total(0), total(1)], total(0) + total(1));
        let prior_hessian = PRIOR_ROWS * whole.hessian.max(1) as f64 / whole.rows as f64;
        let (mut by_step, mut by_change, mut step_gain, mut change_gain) = (Vec::new(), Vec::new(), 0.0, 0.0);
        for (bin, sums) in bin_sums[..feature_bins.missing_bin].iter().enumerate() {
            if sums[0].rows + sums[1].rows > 0 {
                // Each pair is a gradient, less what the mean of its side explains, and a hessian.
                let [left, right] = [0, 1].map(|side| {
                    let mean = side_totals[side].gradient as f64 / side_totals[side].hessian.max(1) as f64;
                    (sums[side].gradient as f64 - mean * sums[side].hessian as f64, sums[side].hessian as f64)
                });
                let both = (left.0 + right.0, left.1 + right.1);
                let step = |(gradient, hessian): (f64, f64)| gradient / (hessian + prior_hessian);
                let gain = |rows: (f64, f64)| rows.0 * step(rows);
                by_step.push((step(both), bin));
                by_change.push((step(right) - step(left), bin));
                step_gain += gain(both);
                change_gain += gain(left) + gain(right) - gain(both);
            }
        }
        let mut sorted = if change_gain > step_gain { by_change } else { by_step };
        sorted.sort_unstable_by(|(a_key, a_bin), (b_key, b_bin)| a_key.total_cmp(b_key).then(a_bin.cmp(b_bin)));

        let missing_rank = missing_byte(feature_bins);
        let (mut by_bin, rank_count) = (vec![missing_rank; bin_sums.len()], sorted.len().min(missing_rank.into()));
        for (position, &(_, bin)) in sorted.iter().enumerate() {
            by_bin[bin] = (position * rank_count / sorted.len()) as u8;
        }
        Self { by_bin, encoding: None }
    }

    /// Returns the ranks as an encoding of a feature that has this many categories.
    pub fn to_encoding(&self, feature_bins: &FeatureBins, category_count: usize) -> Encoding {
        let mut values = vec![f32::NAN; category_count];
        for (&code, &rank) in feature_bins.codes.iter().zip(&self.by_bin) {
            values[code as usize] = if rank == missing_byte(feature_bins) { f32::NAN } else { rank.into() };
        }
        Encoding::by_category(feature_bins.feature as u32, values)
    }
}

/// Returns the decision that sends the categories up to a rank left. Without `ranks`, a category's rank is its bin.
pub(super) fn category_decision(
    feature_bins: &FeatureBins,
    ranks: Option<&CategoryRanks>,
    last_left_rank: u8,
    missing_left: bool,
) -> Decision {
    if let Some(encoding) = ranks.and_then(|ranks| ranks.encoding) {
        return Decision::Derived { encoding: encoding as u32, threshold: last_left_rank.into() };
    }
    // The decision lists the categories that do not follow the missing values.
    let listed_ranks =
        if missing_left { last_left_rank + 1..missing_byte(feature_bins) } else { 0..last_left_rank + 1 };
    let (mut codes, mut count) = ([0; MAX_LISTED_CATEGORIES + 1], 0);
    for (bin, &code) in feature_bins.codes.iter().enumerate() {
        codes[count] = code;
        count += usize::from(listed_ranks.contains(&ranks.map_or(bin as u8, |ranks| ranks.by_bin[bin])));
    }
    Decision::Categorical(codes[..count].into())
}
