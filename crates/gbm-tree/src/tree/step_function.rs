//! Builds a tree on one column that approximates a given value in each bin. It splits for as long as a split gains
//! enough, so bins with similar values share a leaf.

use super::partition::BinSplit;
use super::split::{SplitCondition, SplitInfo};
use super::structure::{LeafPosition, TreeStructure};
use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

/// A value for each bin of one column.
pub struct StepFunction<'a> {
    pub column: usize,
    pub feature_bins: &'a FeatureBins,
    /// The number of rows in each bin.
    pub rows: &'a [f64],
    pub values: &'a [f64],
    /// The hessian of an average row, which converts a reduction in squared error into a gain.
    pub mean_hessian: f64,
    pub min_gain: f64,
}

/// The tree that approximates a [`StepFunction`].
pub struct StepTree {
    pub structure: TreeStructure,
    pub bin_splits: Vec<BinSplit>,
    pub leaf_values: Vec<f64>,
}

impl StepFunction<'_> {
    pub fn to_tree(&self) -> StepTree {
        let (FeatureBins { feature, missing_bin, edges, .. }, column) = (self.feature_bins, self.column);
        let mut bins: Vec<usize> = (0..=*missing_bin).filter(|&bin| self.rows[bin] > 0.0).collect();
        if edges.is_none() {
            bins.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        }
        let (mut structure, mut bin_splits) = (TreeStructure::new(self.sums(&bins), 1), Vec::new());
        // The leaves that may still be split, each with its bins, its position and its partition leaf.
        let mut pending = vec![(&bins[..], LeafPosition::ROOT, 0)];
        while let Some((bins, position, partition_leaf)) = pending.pop() {
            structure.set_partition_leaf(position, partition_leaf);
            let Some((gain, left_count)) = self.best_cut(bins) else { continue };
            let (left, right) = bins.split_at(left_count);
            let sides = [self.sums(left), self.sums(right)];
            let missing_left =
                left.contains(missing_bin) || (!right.contains(missing_bin) && sides[0].rows >= sides[1].rows);
            let condition = match edges {
                Some(_) => SplitCondition::Numerical { bin: left[left_count - 1], gap_end: right[0] - 1 },
                None => {
                    let listed_bins = if missing_left { right } else { left };
                    SplitCondition::Categorical(listed_bins.iter().map(|&bin| bin as u32).collect())
                }
            };
            let split = SplitInfo { gain, penalized_gain: gain, column, sides, condition, missing_left };
            let (decision, bin_split) = BinSplit::from_split_info(partition_leaf, &split, self.feature_bins);
            bin_splits.push(bin_split);
            let right_leaf = structure.add_partition_leaf(partition_leaf);
            let [left_position, right_position] =
                structure.add_split(position, *feature, decision, &split, &Scales::ONE);
            pending.extend([(right, right_position, right_leaf), (left, left_position, partition_leaf)]);
        }
        let leaf_values = structure.sums.iter().map(|sums| sums.gradient / sums.rows).collect();
        StepTree { structure, bin_splits, leaf_values }
    }

    /// Returns the number of rows in some bins. The `gradient` field holds the sum of those rows' values.
    fn sums(&self, bins: &[usize]) -> GradientSum {
        let bin_sums = |&bin: &usize| GradientSum {
            gradient: self.values[bin] * self.rows[bin],
            hessian: 0.0,
            rows: self.rows[bin],
        };
        bins.iter().map(bin_sums).fold(GradientSum::default(), |total, sums| total + sums)
    }

    /// Returns the gain of the best cut and the number of bins on its left, if the gain exceeds `min_gain`.
    fn best_cut(&self, bins: &[usize]) -> Option<(f64, usize)> {
        let (whole, mut left) = (self.sums(bins), GradientSum::default());
        let cuts = (1..bins.len()).map(|left_count| {
            left = left + self.sums(&bins[left_count - 1..left_count]);
            let right = whole - left;
            let difference = left.gradient / left.rows - right.gradient / right.rows;
            (self.mean_hessian * difference * difference * left.rows * right.rows / whole.rows, left_count)
        });
        cuts.max_by(|(a, _), (b, _)| a.total_cmp(b)).filter(|&(gain, _)| gain > self.min_gain)
    }
}
