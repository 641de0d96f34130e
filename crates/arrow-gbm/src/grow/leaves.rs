//! Sets the value and cover of each leaf of a grown tree.

use rayon::prelude::*;

use super::split::Bounds;
use super::{Grown, Partition, Shape};
use crate::gradients::Gradients;
use crate::loss::{Criterion, Residual, Step};
use crate::math::sum;
use crate::model::{Leaf, Node, Tree};
use crate::sample::{Sample, grain};

/// The bounds of [`Step::BoundedNewton`], before and after the learning rate.
const LONGEST_STEP: f64 = 20.0;
const LARGEST_VALUE: f64 = 5.0;

/// What one tree was grown on.
pub(crate) struct Valuation<'a> {
    pub shape: &'a Shape,
    pub learning_rate: f64,
    pub criterion: &'a dyn Criterion,
    pub output: usize,
    pub sample: &'a Sample,
    pub scores: &'a [f64],
    pub gradients: &'a Gradients,
    pub fitted: &'a Partition,
    /// The rows that the round's sample left out. They count towards covers only.
    pub unsampled: Option<&'a Partition>,
}

impl Valuation<'_> {
    pub fn tree(&self, grown: Grown) -> Tree {
        let leaf = |leaf| Leaf { value: self.value(&grown, leaf), cover: self.cover(leaf) };
        let reads_rows =
            self.criterion.step() == Step::Search || self.sample.weight.is_some() || self.gradients.is_fine();
        let leaves =
            (0..grown.sums.len()).into_par_iter().with_min_len(grain(usize::from(reads_rows) * self.sample.len()));
        let mut tree = Tree { leaves: leaves.map(leaf).collect(), splits: grown.splits };
        let directions = &self.shape.constraints.directions;
        if tree.splits.iter().any(|split| directions[split.feature as usize] != 0) {
            make_monotone(&mut tree, directions);
        }
        tree
    }

    fn value(&self, grown: &Grown, leaf: usize) -> f64 {
        let (sample, gradients, rows) = (self.sample, self.gradients, self.fitted.rows(leaf));
        if self.criterion.step() == Step::Search {
            let residual =
                |row| Residual { value: sample.target[row] - self.scores[row], weight: sample.weight_of(row) };
            return self.learning_rate
                * self.criterion.search(self.output, &mut rows.map(residual).collect::<Vec<_>>())
                + 0.0;
        }
        let sums = grown.sums[leaf];
        let (gradient, hessian) = gradients.precise_sums(rows).unwrap_or((sums.gradient, sums.hessian));
        let step =
            self.shape.rules(gradients).step(gradient, hessian) * gradients.hessian_scale / gradients.gradient_scale;
        if self.criterion.step() == Step::Newton {
            return self.learning_rate * step + 0.0;
        }
        (self.learning_rate * step.clamp(-LONGEST_STEP, LONGEST_STEP)).clamp(-LARGEST_VALUE, LARGEST_VALUE) + 0.0
    }

    fn cover(&self, leaf: usize) -> f64 {
        let of = |partition: &Partition| match &self.sample.weight {
            Some(weight) => sum(partition.rows(leaf).map(|row| weight[row])),
            None => partition.count(leaf) as f64,
        };
        of(self.fitted) + self.unsampled.map_or(0.0, of)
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
