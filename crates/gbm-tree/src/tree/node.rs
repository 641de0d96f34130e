//! A node of a tree that is still growing.

use gbm_model::model::Decision;

use super::constraints::FeatureSample;
use super::histogram::Histogram;
use super::split::{SplitInfo, StepBounds};

pub(super) struct TreeNode {
    /// The node's leaf number in the partition. When the node is split, its left child takes over the number.
    pub partition_leaf: usize,
    pub depth: usize,
    /// The seed depends only on the path to the node, so the order of the splits changes no random choice.
    pub seed: u64,
    pub bounds: StepBounds,
    /// The indices of the interaction sets that contain every feature on the path to the node.
    pub open_sets: Vec<usize>,
    pub feature_sample: FeatureSample,
    /// Empty if the node has no histogram.
    pub histogram: Histogram,
    pub best: Option<SplitInfo>,
    /// In depthwise growth, the best split on each sampled column that has one.
    pub splits_by_column: Vec<SplitInfo>,
    /// If no split gains anything, a split whose two sides have the same step.
    pub zero_gain_split: Option<Box<SplitInfo>>,
    /// Set once the node's rows have been split, which may be before the split enters the tree.
    pub children: Option<Children>,
}

pub(super) struct Children {
    /// The index of the left child among the nodes. The right child follows it.
    pub left: usize,
    pub decision: Decision,
}

impl TreeNode {
    #[inline(always)]
    pub fn new(
        partition_leaf: usize,
        depth: usize,
        seed: u64,
        bounds: StepBounds,
        open_sets: Vec<usize>,
        feature_sample: FeatureSample,
    ) -> Self {
        let (histogram, best, splits_by_column, zero_gain_split, children) = Default::default();
        Self {
            partition_leaf,
            depth,
            seed,
            bounds,
            open_sets,
            feature_sample,
            histogram,
            best,
            splits_by_column,
            zero_gain_split,
            children,
        }
    }

    /// Returns the bits of the best split's penalized gain. Gains are never negative, so their bits sort as they do.
    pub fn gain_bits(&self) -> Option<u64> {
        self.best.as_ref().map(|best| best.penalized_gain.to_bits())
    }

    pub fn may_split(&self) -> bool {
        self.feature_sample != FeatureSample::NONE
    }
}
