//! Records a tree's splits as they are chosen, before its leaves have values.
//!
//! The tree and the partition number their leaves separately. The partition makes the splits in a different order, and
//! may make speculative splits that never enter the tree. So a tree leaf consists of one or more partition leaves.

use gbm_model::model::{Child, Decision, Split};

use super::partition::BinSplit;
use super::split::{SplitCondition, SplitInfo};
use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

pub struct TreeStructure {
    pub(super) splits: Vec<Split>,
    /// For each leaf, the sums of the rows that the tree was grown on.
    pub(super) sums: Vec<GradientSum>,
    /// The lowest penalized gain of any split, in scaled units.
    pub(super) min_penalized_gain: f64,
    /// For each split of the partition, in its order and including the speculative ones, the leaf that it split.
    split_partition_leaves: Vec<usize>,
    /// For each tree leaf, its leaf number in the partition, before any speculative split of it.
    partition_leaves: Vec<usize>,
}

/// The position of a leaf in the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LeafPosition {
    leaf: usize,
    /// The index of the split above the leaf, and the leaf's side of it: 0 for left and 1 for right.
    parent: Option<(usize, usize)>,
}

impl LeafPosition {
    pub const ROOT: Self = Self { leaf: 0, parent: None };

    /// Returns a number that increases in the order in which the leaves were created.
    pub fn creation_order(self) -> usize {
        self.parent.map_or(0, |(split, side)| 2 * split + side + 1)
    }
}

impl TreeStructure {
    /// Returns a tree with a single leaf, and memory for `capacity` leaves.
    pub(super) fn new(root_sums: GradientSum, capacity: usize) -> Self {
        let mut tree = Self {
            splits: Vec::with_capacity(capacity.saturating_sub(1)),
            sums: Vec::with_capacity(capacity),
            min_penalized_gain: f64::INFINITY,
            split_partition_leaves: Vec::with_capacity(capacity),
            partition_leaves: Vec::with_capacity(capacity),
        };
        tree.sums.push(root_sums);
        tree.partition_leaves.push(0);
        tree
    }

    /// Returns a tree that is complete already, and has no partition. `sums` has an entry for each leaf.
    pub(super) fn from_splits(splits: Vec<Split>, sums: Vec<GradientSum>) -> Self {
        Self { splits, sums, min_penalized_gain: 0.0, split_partition_leaves: Vec::new(), partition_leaves: Vec::new() }
    }

    pub(super) fn partition_leaf_count(&self) -> usize {
        self.split_partition_leaves.len() + 1
    }

    pub fn leaf_count(&self) -> usize {
        self.sums.len()
    }

    /// Replaces the sums of a tree that was grown on a sample by those of all the rows in each leaf.
    pub fn set_leaf_sums(&mut self, leaf_sums: &[GradientSum<i64>]) {
        debug_assert!(self.partition_leaves.iter().copied().eq(0..leaf_sums.len()));
        self.sums.iter_mut().zip(leaf_sums).for_each(|(sums, leaf_sums)| *sums = leaf_sums.to_floats());
    }

    /// Returns, for each partition leaf, the tree leaf that contains it.
    pub fn partition_to_tree_leaf(&self) -> Vec<u32> {
        let mut leaves = vec![None; self.partition_leaf_count()];
        self.partition_leaves.iter().zip(0..).for_each(|(&partition_leaf, leaf)| leaves[partition_leaf] = Some(leaf));
        // The split at `index` created the partition leaf `index + 1`. If that is not a tree leaf itself, then it
        // belongs to the same tree leaf as the partition leaf that it was split from.
        for (index, &split_leaf) in self.split_partition_leaves.iter().enumerate() {
            leaves[index + 1] = leaves[index + 1].or(leaves[split_leaf]);
        }
        leaves.into_iter().flatten().collect()
    }

    /// Records a split of one of the partition's leaves. Returns the partition's leaf number for the right side.
    pub(super) fn add_partition_leaf(&mut self, split_leaf: usize) -> usize {
        self.split_partition_leaves.push(split_leaf);
        self.split_partition_leaves.len()
    }

    pub(super) fn set_partition_leaf(&mut self, position: LeafPosition, partition_leaf: usize) {
        self.partition_leaves[position.leaf] = partition_leaf;
    }

    /// Splits a leaf, and returns the positions of the two sides. The left side keeps the leaf's number.
    #[inline]
    pub(super) fn add_split(
        &mut self,
        LeafPosition { leaf, parent }: LeafPosition,
        feature: usize,
        decision: Decision,
        split: &SplitInfo,
        scales: &Scales,
    ) -> [LeafPosition; 2] {
        let index = self.splits.len();
        if let Some((parent_index, side)) = parent {
            let parent_split = &mut self.splits[parent_index];
            *[&mut parent_split.left, &mut parent_split.right][side] = Child::split(index);
        }
        self.splits.push(Split {
            feature: feature as u32,
            decision,
            missing_left: split.missing_left,
            left: Child::leaf(leaf),
            right: Child::leaf(index + 1),
            gain: (scales.unscale_gain(split.gain) as f32).min(f32::MAX),
        });
        self.min_penalized_gain = self.min_penalized_gain.min(split.penalized_gain);
        self.sums[leaf] = split.sides[0];
        self.sums.push(split.sides[1]);
        self.partition_leaves.push(0);
        [LeafPosition { leaf, parent: Some((index, 0)) }, LeafPosition { leaf: index + 1, parent: Some((index, 1)) }]
    }
}

impl BinSplit {
    /// Converts a chosen split of the partition's `leaf` into the model's decision on values, and the partition's on
    /// bins.
    pub(super) fn from_split_info(leaf: usize, split: &SplitInfo, feature_bins: &FeatureBins) -> (Decision, Self) {
        let mut goes_left = vec![split.missing_left; feature_bins.bin_count().max(256)];
        let decision = match &split.condition {
            &SplitCondition::Numerical { bin, gap_end } => {
                let (decision, bin) = feature_bins.threshold_decision(bin, gap_end);
                goes_left[..=bin].fill(true);
                goes_left[bin + 1..feature_bins.missing_bin].fill(false);
                decision
            }
            SplitCondition::Categorical(bins) => {
                bins.iter().for_each(|&bin| goes_left[bin as usize] = !split.missing_left);
                let mut codes: Box<[u32]> = bins.iter().map(|&bin| feature_bins.codes[bin as usize]).collect();
                codes.sort_unstable();
                Decision::Categorical(codes)
            }
        };
        (decision, Self { leaf, column: split.column, goes_left })
    }
}
