//! Computes the value and the cover (the total weight) of each leaf of a grown tree.

use gbm_base::merge_fields;
use gbm_model::model::{Leaf, Node, Tree};
use serde::{Deserialize, Serialize};

use super::params::TreeParams;
use super::split::{SplitParams, StepBounds};
use super::structure::TreeStructure;
use crate::loss::gradients::HIGH_PRECISION;
use crate::loss::{LeafStep, Scales};

/// [`LeafStep::BoundedNewton`] limits the absolute step to this, before the learning rate is applied.
const MAX_STEP: f64 = 20.0;
/// It also limits the absolute leaf value to this, after the learning rate is applied.
const MAX_VALUE: f64 = 5.0;

/// The sums over a leaf's rows that the tree's structure does not have.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LeafSums {
    /// The total weight, times [`LeafEstimator::weight_scale`]. It includes the rows that row sampling left out.
    pub cover: i128,
    /// The total high-precision gradient and hessian. They are used only if the scales ask for high precision.
    pub gradient: i128,
    pub hessian: i128,
}

merge_fields!(LeafSums { cover, gradient, hessian });

/// Turns the structure of one tree into a finished tree.
pub struct LeafEstimator<'a> {
    pub params: &'a TreeParams,
    pub learning_rate: f64,
    pub step: LeafStep,
    pub scales: Scales,
    /// The sums of each leaf. Empty if those of the structure are enough.
    pub sums: &'a [LeafSums],
    /// The number of units of [`LeafSums::cover`] in a weight of 1.
    pub weight_scale: f64,
    /// The step that the line search found for each leaf. Only [`LeafStep::LineSearch`] uses these.
    pub searched_steps: &'a [f64],
}

impl LeafEstimator<'_> {
    /// Returns the finished tree. The splits are moved out of `structure`.
    pub fn finish_tree(&self, structure: &mut TreeStructure) -> Tree {
        let split_params = &self.params.split_params(&self.scales);
        let leaf = |leaf: usize| Leaf {
            value: self.value(split_params, structure, leaf) + 0.0,
            cover: self.sums.get(leaf).map_or(structure.sums[leaf].rows, |sums| sums.cover as f64 / self.weight_scale),
        };
        let leaves = (0..structure.leaf_count()).map(leaf).collect();
        let mut tree = Tree { leaves, splits: std::mem::take(&mut structure.splits) };
        let directions = &self.params.constraints.monotone_directions;
        if tree.splits.iter().any(|split| directions[split.feature as usize] != 0) {
            make_monotone(&mut tree, directions);
        }
        tree
    }

    fn value(&self, split_params: &SplitParams, structure: &TreeStructure, leaf: usize) -> f64 {
        if self.step == LeafStep::LineSearch {
            return self.learning_rate * self.searched_steps[leaf];
        }
        let (gradient, hessian) = match self.sums.get(leaf).filter(|_| self.scales.high_precision) {
            Some(sums) => (sums.gradient as f64 / HIGH_PRECISION, sums.hessian as f64 / HIGH_PRECISION),
            None => (structure.sums[leaf].gradient, structure.sums[leaf].hessian),
        };
        let scaled_step = split_params.newton_step(gradient, hessian);
        let step = scaled_step * self.scales.hessian / self.scales.gradient;
        if self.step == LeafStep::Newton {
            return self.learning_rate * step;
        }
        (self.learning_rate * step.clamp(-MAX_STEP, MAX_STEP)).clamp(-MAX_VALUE, MAX_VALUE)
    }
}

/// Clamps the leaves on each side of a monotone split to their side of the midpoint between the two sides' values.
///
/// The split search has already kept its own steps within such bounds. Clamping the final values as well makes the
/// constraint exact, whichever method computed them.
fn make_monotone(tree: &mut Tree, directions: &[i8]) {
    let subtrees = tree.subtree_summaries();
    let mut bounds = vec![StepBounds::UNBOUNDED; tree.splits.len()];
    for (index, split) in tree.splits.iter().enumerate() {
        let children = [split.left, split.right];
        let [left, right] = children.map(|child| bounds[index].clamp(tree.node_summary(child, &subtrees).value));
        let child_bounds = bounds[index].split_at(left.midpoint(right), directions[split.feature as usize]);
        for (child, child_bounds) in children.into_iter().zip(child_bounds) {
            match child.node() {
                Node::Split(next) => bounds[next] = child_bounds,
                Node::Leaf(leaf) => tree.leaves[leaf].value = child_bounds.clamp(tree.leaves[leaf].value),
            }
        }
    }
}
