//! Sets the value and cover of each leaf of a grown tree.

use rayon::prelude::*;

use super::params::TreeParams;
use super::partition::Partition;
use super::split::Bounds;
use super::structure::TreeStructure;
use crate::data::Dataset;
use crate::loss::gradients::Gradients;
use crate::loss::{Objective, Residual, Step};
use crate::model::{Leaf, Node, Tree};
use crate::numeric::grain;
use crate::numeric::math::sum;

/// The bounds of [`Step::BoundedNewton`], before and after the learning rate.
const LONGEST_STEP: f64 = 20.0;
const LARGEST_VALUE: f64 = 5.0;

/// Sets the leaves of one tree, from what it was grown on.
pub(crate) struct LeafEstimator<'a> {
    pub params: &'a TreeParams,
    pub learning_rate: f64,
    pub objective: &'a dyn Objective,
    pub output: usize,
    pub dataset: &'a Dataset,
    pub scores: &'a [f64],
    pub gradients: &'a Gradients,
    pub in_bag: &'a Partition,
    /// The rows that the round's sample left out. They count towards covers only.
    pub out_of_bag: Option<&'a Partition>,
}

impl LeafEstimator<'_> {
    pub fn tree(&self, structure: TreeStructure) -> Tree {
        let leaf = |leaf| Leaf { value: self.value(&structure, leaf), cover: self.cover(leaf) };
        let reads_rows = self.objective.step() == Step::Search
            || self.dataset.weight.is_some()
            || self.gradients.is_high_precision();
        let leaves =
            (0..structure.sums.len()).into_par_iter().with_min_len(grain(usize::from(reads_rows) * self.dataset.len()));
        let mut tree = Tree { leaves: leaves.map(leaf).collect(), splits: structure.splits };
        let directions = &self.params.constraints.directions;
        if tree.splits.iter().any(|split| directions[split.feature as usize] != 0) {
            make_monotone(&mut tree, directions);
        }
        tree
    }

    fn value(&self, structure: &TreeStructure, leaf: usize) -> f64 {
        let (dataset, gradients, rows) = (self.dataset, self.gradients, self.in_bag.rows(leaf));
        if self.objective.step() == Step::Search {
            let residual =
                |row| Residual { value: dataset.target[row] - self.scores[row], weight: dataset.weight_of(row) };
            return self.learning_rate
                * self.objective.search(self.output, &mut rows.map(residual).collect::<Vec<_>>())
                + 0.0;
        }
        let sums = structure.sums[leaf];
        let (gradient, hessian) = gradients.precise_sums(rows).unwrap_or((sums.gradient, sums.hessian));
        let step = self.params.split_params(gradients).step(gradient, hessian) * gradients.hessian_scale
            / gradients.gradient_scale;
        if self.objective.step() == Step::Newton {
            return self.learning_rate * step + 0.0;
        }
        (self.learning_rate * step.clamp(-LONGEST_STEP, LONGEST_STEP)).clamp(-LARGEST_VALUE, LARGEST_VALUE) + 0.0
    }

    fn cover(&self, leaf: usize) -> f64 {
        let of = |partition: &Partition| match &self.dataset.weight {
            Some(weight) => sum(partition.rows(leaf).map(|row| weight[row])),
            None => partition.count(leaf) as f64,
        };
        of(self.in_bag) + self.out_of_bag.map_or(0.0, of)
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
