//! Vector leaves: one tree serves all the labels of a classifier, and each leaf has a value for each label.
//!
//! The tree is grown on a random *projection* of the labels' gradients, as in SketchBoost (Iosipoi and Vakhrushev,
//! 2022), so growing it takes no longer with more labels. Most of its splits matter to only a few labels. So each
//! label gets a copy that keeps only the splits which help it, and the model stores those copies as ordinary trees.

use gbm_model::model::{Child, Node, Split};

use super::params::TreeParams;
use super::split::StepBounds;
use super::structure::TreeStructure;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

/// A label keeps a subtree if its splits gain it this fraction of what an average split gains all the labels together.
const MIN_GAIN_FRACTION: f64 = 0.1;

/// One label's copy of a tree with vector leaves.
pub struct PrunedTree {
    pub structure: TreeStructure,
    /// For each leaf of the whole tree, the leaf of this copy that contains it.
    pub merged_leaves: Vec<u32>,
}

/// Returns each label's copy of `tree`. `leaf_sums` has each label's sums in each leaf, in that label's `scales`.
pub fn prune_for_each_label(
    tree: &TreeStructure,
    leaf_sums: &[Vec<GradientSum<i64>>],
    scales: &[Scales],
    params: &TreeParams,
) -> Vec<PrunedTree> {
    let labels: Vec<LabelGains> = (0..scales.len())
        .map(|label| LabelGains::measure(&tree.splits, &leaf_sums[label], &scales[label], params))
        .collect();
    let total_gain: f64 = labels.iter().flat_map(|label| &label.gains).map(|gain| gain.max(0.0)).sum();
    let cost_of_split = MIN_GAIN_FRACTION * total_gain / tree.splits.len().max(1) as f64;
    labels.iter().map(|label| label.prune(cost_of_split)).collect()
}

/// What the splits of a tree do for one label.
struct LabelGains<'a> {
    splits: &'a [Split],
    leaf_sums: &'a [GradientSum<i64>],
    /// The sums of the rows that reach each split.
    split_sums: Vec<GradientSum>,
    /// Each split's gain, in the units of the loss.
    gains: Vec<f64>,
}

impl<'a> LabelGains<'a> {
    fn measure(splits: &'a [Split], leaf_sums: &'a [GradientSum<i64>], scales: &Scales, params: &TreeParams) -> Self {
        let (split_sums, gains) = (vec![GradientSum::default(); splits.len()], vec![0.0; splits.len()]);
        let mut label = Self { splits, leaf_sums, split_sums, gains };
        let split_params = params.split_params(scales);
        let score = |sums| split_params.leaf_score(sums, StepBounds::UNBOUNDED);
        for (index, split) in splits.iter().enumerate().rev() {
            let [left, right] = [split.left, split.right].map(|child| label.sums_of(child));
            label.split_sums[index] = left + right;
            label.gains[index] = scales.unscale_gain(score(left) + score(right) - score(left + right));
        }
        label
    }

    fn sums_of(&self, child: Child) -> GradientSum {
        match child.node() {
            Node::Split(index) => self.split_sums[index],
            Node::Leaf(index) => self.leaf_sums[index].to_floats(),
        }
    }

    /// Removes each subtree whose splits gain less than they cost.
    fn prune(&self, cost_of_split: f64) -> PrunedTree {
        let mut net_gains = vec![0.0; self.splits.len()];
        for (index, split) in self.splits.iter().enumerate().rev() {
            let below = |child: Child| if let Node::Split(next) = child.node() { net_gains[next] } else { 0.0 };
            net_gains[index] = (self.gains[index] - cost_of_split + below(split.left) + below(split.right)).max(0.0);
        }

        // The nodes are visited from the root down. Below a node that has become a leaf, every node maps to that leaf.
        let (mut splits, mut sums) = (Vec::<Split>::new(), Vec::new());
        let mut new_nodes = vec![Child::leaf(0); self.splits.len()];
        let mut merged_leaves = vec![0; self.leaf_sums.len()];
        let mut add_node = |child: Child, splits: &mut Vec<Split>| match child.node() {
            Node::Split(index) if net_gains[index] > 0.0 => {
                splits.push(Split { gain: self.gains[index].max(0.0) as f32, ..self.splits[index].clone() });
                Child::split(splits.len() - 1)
            }
            _ => {
                sums.push(self.sums_of(child));
                Child::leaf(sums.len() - 1)
            }
        };
        let root = add_node(if self.splits.is_empty() { Child::leaf(0) } else { Child::split(0) }, &mut splits);
        new_nodes.first_mut().into_iter().for_each(|node| *node = root);
        for (index, split) in self.splits.iter().enumerate() {
            let mut new_children = [new_nodes[index]; 2];
            if let Node::Split(new_index) = new_nodes[index].node() {
                new_children = [split.left, split.right].map(|child| add_node(child, &mut splits));
                [splits[new_index].left, splits[new_index].right] = new_children;
            }
            for (child, new_child) in [split.left, split.right].into_iter().zip(new_children) {
                match (child.node(), new_child.node()) {
                    (Node::Split(next), _) => new_nodes[next] = new_child,
                    (Node::Leaf(leaf), Node::Leaf(new_leaf)) => merged_leaves[leaf] = new_leaf as u32,
                    (Node::Leaf(_), Node::Split(_)) => unreachable!("a leaf never becomes a split"),
                }
            }
        }
        PrunedTree { structure: TreeStructure::from_splits(splits, sums), merged_leaves }
    }
}
