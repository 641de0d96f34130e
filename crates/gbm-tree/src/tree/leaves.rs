//! Sets the value and cover of each leaf of a grown tree.

use gbm_base::merge_fields;
use gbm_model::model::{Leaf, Node, Tree};
use serde::{Deserialize, Serialize};

use super::params::TreeParams;
use super::split::Bounds;
use super::structure::TreeStructure;
use crate::loss::gradients::HIGH_PRECISION;
use crate::loss::{Scales, Step};

/// The bounds of [`Step::BoundedNewton`], before and after the learning rate.
const LONGEST_STEP: f64 = 20.0;
const LARGEST_VALUE: f64 = 5.0;

/// What a leaf's rows tell beyond its histogram.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LeafSums {
    /// In units of weight. It counts the rows that the round's sample left out, too.
    pub cover: i128,
    /// In high precision, if that is kept.
    pub gradient: i128,
    pub hessian: i128,
}

merge_fields!(LeafSums { cover, gradient, hessian });

/// Sets the leaves of one tree.
pub struct LeafEstimator<'a> {
    pub params: &'a TreeParams,
    pub learning_rate: f64,
    pub step: Step,
    pub scales: Scales,
    /// For each leaf, or empty where the histograms' own sums will do.
    pub sums: &'a [LeafSums],
    /// The units of [`LeafSums::cover`] in a weight of 1.
    pub weight_scale: f64,
    /// For [`Step::Search`], the step of each leaf.
    pub searched: &'a [f64],
}

impl LeafEstimator<'_> {
    /// Takes the splits out of the structure.
    pub fn tree(&self, structure: &mut TreeStructure) -> Tree {
        let leaf = |leaf: usize| Leaf {
            value: self.value(structure, leaf) + 0.0,
            cover: self.sums.get(leaf).map_or(structure.sums[leaf].rows, |sums| sums.cover as f64 / self.weight_scale),
        };
        let leaves = (0..structure.leaves()).map(leaf).collect();
        let mut tree = Tree { leaves, splits: std::mem::take(&mut structure.splits) };
        let directions = &self.params.constraints.directions;
        if tree.splits.iter().any(|split| directions[split.feature as usize] != 0) {
            make_monotone(&mut tree, directions);
        }
        tree
    }

    fn value(&self, structure: &TreeStructure, leaf: usize) -> f64 {
        if self.step == Step::Search {
            return self.learning_rate * self.searched[leaf];
        }
        let (gradient, hessian) = match self.sums.get(leaf).filter(|_| self.scales.high_precision) {
            Some(sums) => (sums.gradient as f64 / HIGH_PRECISION, sums.hessian as f64 / HIGH_PRECISION),
            None => (structure.sums[leaf].gradient, structure.sums[leaf].hessian),
        };
        let step =
            self.params.split_params(&self.scales).step(gradient, hessian) * self.scales.hessian / self.scales.gradient;
        if self.step == Step::Newton {
            return self.learning_rate * step;
        }
        (self.learning_rate * step.clamp(-LONGEST_STEP, LONGEST_STEP)).clamp(-LARGEST_VALUE, LARGEST_VALUE)
    }
}

/// Holds the leaves on each side of a monotone split to their side of a point between the two.
///
/// The search already kept its own steps within such bounds. Doing it again on the final values makes the
/// constraint exact however they were set.
fn make_monotone(tree: &mut Tree, directions: &[i8]) {
    let subtrees = tree.subtrees();
    let mut bounds = vec![Bounds::NONE; tree.splits.len()];
    for (index, split) in tree.splits.iter().enumerate() {
        let children = [split.left, split.right];
        let [left, right] = children.map(|child| bounds[index].hold(tree.summary(child, &subtrees).value));
        let divided = bounds[index].divided(left.midpoint(right), directions[split.feature as usize]);
        for (child, within) in children.into_iter().zip(divided) {
            match child.node() {
                Node::Split(next) => bounds[next] = within,
                Node::Leaf(leaf) => tree.leaves[leaf].value = within.hold(tree.leaves[leaf].value),
            }
        }
    }
}
