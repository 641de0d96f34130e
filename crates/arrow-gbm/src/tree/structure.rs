//! A tree's splits, as they are found and before its leaves have values.

use super::partition::BinSplit;
use super::split::{SplitCondition, SplitInfo};
use crate::binning::FeatureBins;
use crate::loss::gradients::{GradientSum, Gradients};
use crate::model::{Child, Split, Test};

#[derive(Default)]
pub(crate) struct TreeStructure {
    pub splits: Vec<Split>,
    /// The splits again, for routing binned rows.
    pub bin_splits: Vec<BinSplit>,
    /// For each leaf, the sums of its fitted rows.
    pub(super) sums: Vec<GradientSum>,
}

impl TreeStructure {
    /// Splits a leaf, which is one side of its `parent` split, and returns the new split's index.
    /// Its left side keeps the leaf's number.
    pub(super) fn add_split(
        &mut self,
        leaf: usize,
        parent: Option<(usize, usize)>,
        best: SplitInfo,
        feature_bins: &FeatureBins,
        gradients: &Gradients,
    ) -> usize {
        let (index, missing_left) = (self.splits.len(), best.missing_left);
        let mut left = vec![missing_left; (feature_bins.missing + 1).max(256)];
        let mut parted = None;
        let test = match best.condition {
            SplitCondition::UpTo(first, last) => {
                let edges = feature_bins.edges.as_ref().expect("only a number has thresholds");
                let (at_most, bin) = edges.threshold(first, last);
                left[..=bin].fill(true);
                left[bin + 1..feature_bins.missing].fill(false);
                if edges.edges.get(bin).is_some_and(|&edge| edge != at_most) {
                    parted = Some((edges.edges.partition_point(|&edge| edge < at_most), at_most));
                }
                feature_bins.encoding.map_or(Test::AtMost(at_most), |at| Test::Encoded { encoding: at as u32, at_most })
            }
            SplitCondition::Apart(mut bins) => {
                bins.sort_unstable();
                bins.iter().for_each(|&bin| left[bin as usize] = !missing_left);
                Test::Apart(bins.iter().map(|&bin| feature_bins.codes[bin as usize]).collect())
            }
        };
        if let Some((above, side)) = parent {
            let above = &mut self.splits[above];
            *[&mut above.left, &mut above.right][side] = Child::split(index);
        }
        let gain = best.gain / gradients.gradient_scale * gradients.hessian_scale / gradients.gradient_scale;
        self.splits.push(Split {
            feature: feature_bins.feature as u32,
            test,
            missing_left,
            left: Child::leaf(leaf),
            right: Child::leaf(index + 1),
            gain: (gain as f32).min(f32::MAX),
        });
        self.bin_splits.push(BinSplit { leaf, column: best.column, left, parted });
        self.sums[leaf] = best.sides[0];
        self.sums.push(best.sides[1]);
        index
    }
}
