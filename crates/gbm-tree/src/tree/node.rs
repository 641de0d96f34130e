//! A node of a tree that is still growing.

use gbm_model::model::Decision;

use super::split::{SplitInfo, StepBounds};

pub(super) struct TreeNode<S> {
    /// The node's leaf number in the partition. When the node is split, its left child takes over the number.
    pub partition_leaf: usize,
    pub depth: usize,
    /// The seed depends only on the path to the node, so the order of the splits changes no sample of features.
    pub seed: u64,
    pub bounds: StepBounds,
    /// The indices of the interaction sets that contain every feature on the path to the node.
    pub open_sets: Vec<usize>,
    /// Whether the node has enough rows to be split, and the tree has room for its children.
    pub may_split: bool,
    pub best: Option<SplitInfo>,
    /// If no split gains anything, a split whose two sides have the same step.
    pub zero_gain_split: Option<Box<SplitInfo>>,
    /// Set once the node's rows have been split, which may be before the split enters the tree.
    pub children: Option<Children>,
    /// What the split finder keeps about the node.
    pub state: S,
}

pub(super) struct Children {
    /// The index of the left child among the nodes. The right child follows it.
    pub left: usize,
    pub decision: Decision,
}

impl<S: Default> TreeNode<S> {
    pub fn root(seed: u64, open_sets: Vec<usize>) -> Self {
        Self {
            partition_leaf: 0,
            depth: 0,
            seed,
            bounds: StepBounds::UNBOUNDED,
            open_sets,
            may_split: true,
            best: None,
            zero_gain_split: None,
            children: None,
            state: S::default(),
        }
    }

    /// Returns the bits of the best split's penalized gain. Gains are never negative, so their bits sort as they do.
    pub fn gain_bits(&self) -> Option<u64> {
        self.best.as_ref().map(|best| best.penalized_gain.to_bits())
    }
}
