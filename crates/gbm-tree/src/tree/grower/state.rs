//! The state of one tree while it grows: its nodes, and the queues of those that wait to be split.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gbm_base::numeric::math::mix;

use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::tree::finder::SplitFinder;
use crate::tree::node::{Children, TreeNode};
use crate::tree::params::TreeParams;
use crate::tree::structure::{LeafPosition, TreeStructure};

pub(super) struct Grower<'a, F: SplitFinder> {
    pub params: &'a TreeParams,
    pub column_bins: &'a [FeatureBins],
    pub finder: &'a mut F,
    pub scales: Scales,
    /// Every node so far, including the children of speculative splits. The queues hold indices into this list.
    pub nodes: Vec<TreeNode<F::NodeState>>,
    pub structure: TreeStructure,
    /// The number of splits that are sure to enter the tree before any child that is created now can be split.
    pub pending_splits: usize,
    pub splittable: BinaryHeap<SplittableLeaf>,
    pub zero_gain_leaves: BinaryHeap<ZeroGainLeaf>,
    /// The nodes that are worth splitting speculatively. Some of them may have been split since they were queued.
    pub likely_nodes: BinaryHeap<LikelyNode>,
}

/// A leaf of the tree that has a best split. The highest gain comes first, and the oldest leaf wins a tie.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SplittableLeaf {
    pub gain_bits: u64,
    creation_order: Reverse<usize>,
    pub node: usize,
    pub position: LeafPosition,
}

/// A leaf of the tree that has only a zero-gain split. Such leaves are tried in a random order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ZeroGainLeaf {
    random_key: u64,
    pub node: usize,
    pub position: LeafPosition,
}

/// A node that will probably be split, although it may not be in the tree yet. The highest gain comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LikelyNode {
    pub gain_bits: u64,
    pub node: usize,
}

impl<F: SplitFinder> Grower<'_, F> {
    /// Makes a node a leaf of the tree, and queues the leaf if it has a split.
    pub fn add_leaf(&mut self, node: usize, position: LeafPosition) {
        let (leaf, creation_order) = (&self.nodes[node], position.creation_order());
        self.structure.set_partition_leaf(position, leaf.partition_leaf);
        if let Some(gain_bits) = leaf.gain_bits() {
            self.splittable.push(SplittableLeaf { gain_bits, creation_order: Reverse(creation_order), node, position });
        }
        if leaf.zero_gain_split.is_some() {
            self.zero_gain_leaves.push(ZeroGainLeaf {
                random_key: mix(leaf.seed ^ creation_order as u64),
                node,
                position,
            });
        }
    }

    /// Puts a leaf's split in the tree, so that its children become leaves. The children must already exist.
    pub fn commit_split(&mut self, node: usize, position: LeafPosition) {
        let TreeNode { best, children, .. } = &mut self.nodes[node];
        let (best, Children { left, decision }) = best.take().zip(children.take()).expect("the node has been split");
        let feature = self.column_bins[best.column].feature;
        let positions = self.structure.add_split(position, feature, decision, &best, &self.scales);
        (left..).zip(positions).for_each(|(child, position)| self.add_leaf(child, position));
    }

    /// Removes and returns the likely node with the highest gain, skipping any that have already been split.
    pub fn pop_likely_node(&mut self) -> Option<usize> {
        let is_unsplit = |node: &TreeNode<_>| node.best.is_some() && node.children.is_none();
        std::iter::from_fn(|| self.likely_nodes.pop())
            .map(|likely| likely.node)
            .find(|&node| is_unsplit(&self.nodes[node]))
    }
}
