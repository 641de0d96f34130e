//! The interface between the grower and a way of finding splits.

use gbm_base::Result;
use gbm_model::model::Decision;

use super::node::TreeNode;
use super::split::SplitParams;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

/// The settings that differ from one tree to the next.
pub struct TreeSpec<'a> {
    /// The scales of the gradients that the tree is fitted to.
    pub scales: Scales,
    /// Chooses the sampled features, and any random thresholds.
    pub seed: u64,
    /// The factor on each feature's gains when splits compete. Empty if they are all 1.
    pub feature_weights: &'a [f64],
}

/// Keeps track of the rows in each node of one tree, and finds the best split of each node.
///
/// To split a node, the grower calls [`Self::settle_split`] and then [`Self::divide_rows`]. It may do so for a batch of
/// nodes before it calls [`Self::search_children`].
pub(super) trait SplitFinder {
    /// What the finder keeps about each node.
    type NodeState: Default;

    fn split_params(&self) -> &SplitParams;

    /// Sets the root's best split, and returns the sums of its rows.
    fn search_root(&mut self, root: &mut TreeNode<Self::NodeState>) -> Result<GradientSum>;

    /// Makes the node's best split final, which may still improve it. Returns the split as the model will store it.
    fn settle_split(&mut self, node: &mut TreeNode<Self::NodeState>) -> Decision;

    /// Hands the rows of a node whose split is settled to its two children.
    fn divide_rows(&mut self, parent: &mut TreeNode<Self::NodeState>, children: &mut [TreeNode<Self::NodeState>]);

    /// Sets the best split of each child that was made since the last call, and that may be split.
    fn search_children(&mut self, children: &mut [TreeNode<Self::NodeState>]) -> Result<()>;

    /// Returns whether another node may join the batch.
    fn extend_batch(&mut self) -> bool {
        false
    }

    /// Returns the penalized gain at which a node is likely enough to be split that it should join a batch.
    fn likely_gain(&self) -> f64 {
        f64::INFINITY
    }

    /// Before the nodes at the indices `level` are split, may change their best splits so that they use one column.
    fn share_column(&mut self, _nodes: &mut [TreeNode<Self::NodeState>], _level: &[usize]) {}

    /// Takes back the state of a node of the finished tree.
    fn recycle(&mut self, _state: Self::NodeState) {}
}
