//! A tree's splits, as they are found and before its leaves have values.

use gbm_model::model::{Child, Decision, Split};

use super::partition::BinSplit;
use super::split::{SplitCondition, SplitInfo};
use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

pub struct TreeStructure {
    pub(super) splits: Vec<Split>,
    /// For each leaf, the sums of its fitted rows.
    pub(super) sums: Vec<GradientSum>,
    /// The splits that the partition has made: those of the tree in another order, and any whose turn never came.
    pub bin_splits: Vec<BinSplit>,
    /// For each leaf, the partition's number for it before any such extra splits.
    parts: Vec<usize>,
}

/// Where a leaf is in the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    leaf: usize,
    /// The split above it, and which side of that it is.
    parent: Option<(usize, usize)>,
}

impl Place {
    pub const ROOT: Self = Self { leaf: 0, parent: None };

    /// Rises in the order in which leaves were made.
    pub fn age(self) -> usize {
        self.parent.map_or(0, |(split, side)| 2 * split + side + 1)
    }
}

impl TreeStructure {
    /// One leaf.
    pub(super) fn new(sums: GradientSum) -> Self {
        Self { splits: Vec::new(), sums: vec![sums], bin_splits: Vec::new(), parts: vec![0] }
    }

    pub fn leaves(&self) -> usize {
        self.sums.len()
    }

    /// For each leaf of the partition, the tree's leaf that it is all or part of.
    pub fn leaf_of_part(&self) -> Vec<u32> {
        let mut leaves = vec![None; self.bin_splits.len() + 1];
        self.parts.iter().zip(0..).for_each(|(&part, leaf)| leaves[part] = Some(leaf));
        for (index, split) in self.bin_splits.iter().enumerate() {
            leaves[index + 1] = leaves[index + 1].or(leaves[split.leaf]);
        }
        leaves.into_iter().flatten().collect()
    }

    /// Gives the partition's number for the right side.
    pub(super) fn add_bin_split(&mut self, split: BinSplit) -> usize {
        self.bin_splits.push(split);
        self.bin_splits.len()
    }

    pub(super) fn set_part(&mut self, place: Place, part: usize) {
        self.parts[place.leaf] = part;
    }

    /// Splits a leaf, and gives the places of the two sides. The left one keeps the leaf's number.
    pub(super) fn add_split(
        &mut self,
        Place { leaf, parent }: Place,
        feature: usize,
        test: Decision,
        best: &SplitInfo,
        scales: &Scales,
    ) -> [Place; 2] {
        let index = self.splits.len();
        if let Some((above, side)) = parent {
            let above = &mut self.splits[above];
            *[&mut above.left, &mut above.right][side] = Child::split(index);
        }
        self.splits.push(Split {
            feature: feature as u32,
            test,
            missing_left: best.missing_left,
            left: Child::leaf(leaf),
            right: Child::leaf(index + 1),
            gain: (scales.true_gain(best.gain) as f32).min(f32::MAX),
        });
        self.sums[leaf] = best.sides[0];
        self.sums.push(best.sides[1]);
        self.parts.push(0);
        [Place { leaf, parent: Some((index, 0)) }, Place { leaf: index + 1, parent: Some((index, 1)) }]
    }
}

impl BinSplit {
    /// A split of one of the partition's leaves, as a test of values and in terms of bins.
    pub(super) fn of(leaf: usize, best: &SplitInfo, feature_bins: &FeatureBins) -> (Decision, Self) {
        let mut left = vec![best.missing_left; feature_bins.bins().max(256)];
        let test = match &best.condition {
            &SplitCondition::UpTo(first, last) => {
                let edges = feature_bins.edges.as_ref().expect("only a number has thresholds");
                let (at_most, bin) = edges.threshold(first, last);
                left[..=bin].fill(true);
                left[bin + 1..feature_bins.missing].fill(false);
                feature_bins
                    .encoding
                    .map_or(Decision::Numerical(at_most), |at| Decision::Derived { encoding: at as u32, at_most })
            }
            SplitCondition::Apart(bins) => {
                bins.iter().for_each(|&bin| left[bin as usize] = !best.missing_left);
                let mut codes: Box<[u32]> = bins.iter().map(|&bin| feature_bins.codes[bin as usize]).collect();
                codes.sort_unstable();
                Decision::Categorical(codes)
            }
        };
        (test, Self { leaf, column: best.column, left })
    }
}
