//! A tree as the steps of a depth-first tour, with all that does not depend on the row worked out.
//!
//! Each split on the current path owns a slot of the kernel's stack. Slot 0 stands above the root.

use gbm_base::limits::TREE_DEPTH;
use gbm_base::{Result, ensure};

use super::quadrature::rule_for;
use crate::model::{Child, Decision, Leaf, ModelData, Node, Split, Tree};

pub(super) struct Tour<'a> {
    /// The tree's mean value by cover.
    pub mean: f64,
    pub steps: Vec<Step<'a>>,
    pub slots: usize,
    /// The number of quadrature points.
    pub order: usize,
    /// Runs of `order` points, one for each `z`. The first is for `z = 1`.
    pub points: Vec<Point>,
}

/// At one quadrature point: `a(t)`, and `a'(t)` times the point's weight.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub known: f64,
    pub slope: f64,
}

/// One side of a split, taken with probability `share + sign * u * a(t)`.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The split's slot.
    pub slot: usize,
    /// Where the split's run of points starts.
    pub points: usize,
    pub share: f64,
    /// 1 on the left and -1 on the right.
    pub sign: f64,
}

pub(super) struct Visit<'a> {
    pub from: Edge,
    pub left: Edge,
    pub feature: usize,
    /// Where the split's value is among a row's.
    pub input: usize,
    pub route: Route<'a>,
    /// The slot and side of the last edge above on this feature, or slot 0.
    pub guard: (usize, usize),
}

pub(super) enum Step<'a> {
    /// Puts a split's reach in its slot, on the way down.
    Enter(Visit<'a>),
    /// Enters and leaves a split of two leaves, given their mean and the left one's value less the right one's.
    Twig { visit: Visit<'a>, mean: f64, gap: f64 },
    /// Credits a split's feature and replaces its reach by its mean, on the way up. The child on
    /// `edge` is in the next slot, and the other is a `leaf` or in the slot after that.
    Leave { edge: Edge, feature: usize, leaf: Option<f64> },
}

/// [`Split::goes_left`], in the forms that are quickest on many rows.
pub(super) enum Route<'a> {
    AtMost(f64),
    NotAbove(f64),
    /// A bit for each code that goes left. The last is for missing values.
    Codes(Box<[u64; 4]>),
    Other(&'a Split),
}

impl<'a> Route<'a> {
    fn new(split: &'a Split, data: &ModelData) -> Self {
        let categories = data.features[split.feature as usize].categories.as_ref().map_or(0, |c| c.len());
        let compare = |at_most| if split.missing_left { Self::NotAbove(at_most) } else { Self::AtMost(at_most) };
        match &split.test {
            Decision::Numerical(at_most) => compare(*at_most),
            Decision::Derived { at_most, .. } if data.rule_of(split).is_some() => compare(*at_most),
            Decision::Categorical(codes) if categories < 256 => {
                let mut bits = [if split.missing_left { u64::MAX } else { 0 }; 4];
                codes.iter().for_each(|&code| bits[code as usize / 64] ^= 1 << (code % 64));
                Self::Codes(Box::new(bits))
            }
            _ => Self::Other(split),
        }
    }
}

/// An edge on the path from the root.
#[derive(Clone, Copy)]
struct Passed {
    feature: usize,
    guard: (usize, usize),
    /// The product of the shares on this feature, this edge's included.
    z: f64,
}

struct Builder<'a, 'p> {
    tree: &'a Tree,
    data: &'p ModelData,
    by_input: bool,
    subtrees: Vec<Leaf>,
    path: Vec<Passed>,
    /// The `z` of each run of points. Until the order is known, an edge's `points` is an index here.
    zs: Vec<f64>,
    most_distinct: usize,
    slots: usize,
    steps: Vec<Step<'a>>,
}

impl<'a> Tour<'a> {
    /// With `by_input`, each of the model's inputs counts as a feature.
    pub fn new(tree: &'a Tree, data: &ModelData, by_input: bool) -> Result<Self> {
        let subtrees = tree.subtrees();
        let mean = tree.summary(tree.root(), &subtrees).value;
        let mut builder = Builder {
            tree,
            data,
            by_input,
            subtrees,
            path: vec![],
            zs: vec![1.0],
            most_distinct: 0,
            slots: 1,
            steps: vec![],
        };
        if !tree.splits.is_empty() {
            builder.visit(0, Edge { slot: 0, points: 0, share: 1.0, sign: 0.0 }, 1, 0)?;
        }
        let Builder { zs, most_distinct, slots, mut steps, .. } = builder;
        let rule = rule_for(most_distinct);
        let order = rule.len();
        for step in &mut steps {
            match step {
                Step::Enter(visit) | Step::Twig { visit, .. } => {
                    visit.from.points *= order;
                    visit.left.points *= order;
                }
                Step::Leave { edge, .. } => edge.points *= order,
            }
        }
        let mut points = Vec::with_capacity(zs.len() * order);
        for z in zs {
            points.extend(rule.iter().map(|&(t, weight)| {
                let inverse = 1.0 / (t + (1.0 - t) * z);
                Point { known: t * inverse, slope: weight * z * inverse * inverse }
            }));
        }
        Ok(Self { mean, steps, slots, order, points })
    }
}

impl Builder<'_, '_> {
    /// Adds the steps of a split and all below it. `distinct` counts the features above it.
    fn visit(&mut self, index: usize, from: Edge, slot: usize, distinct: usize) -> Result<()> {
        ensure!(
            self.path.len() < TREE_DEPTH,
            Limit,
            "a tree of more than {TREE_DEPTH} levels is past the limit for explaining. Train with a lower 'max_depth'."
        );
        let split = &self.tree.splits[index];
        let input = self.data.input_of(split);
        let feature = if self.by_input { input } else { split.feature as usize };
        let earlier = self.path.iter().rev().find(|passed| passed.feature == feature).copied();
        let (guard, z) = earlier.map_or(((0, 0), 1.0), |passed| (passed.guard, passed.z));
        let points = if earlier.is_some() { self.zs.len() } else { 0 };
        self.zs.extend(earlier.map(|_| z));
        let distinct = distinct + usize::from(earlier.is_none());
        (self.most_distinct, self.slots) = (self.most_distinct.max(distinct), self.slots.max(slot + 1));

        let children = [split.left, split.right];
        let [left, right] = children.map(|child| self.tree.summary(child, &self.subtrees));
        let share = if left.cover + right.cover > 0.0 { left.cover / (left.cover + right.cover) } else { 0.5 };
        let edges = [Edge { slot, points, share, sign: 1.0 }, Edge { slot, points, share: 1.0 - share, sign: -1.0 }];
        let visit = Visit { from, left: edges[0], feature, input, route: Route::new(split, self.data), guard };
        let is_leaf = |child: Child| matches!(child.node(), Node::Leaf(_));
        let (edge, leaf) = match children.map(is_leaf) {
            [true, true] => {
                self.steps.push(Step::Twig { visit, mean: self.subtrees[index].value, gap: left.value - right.value });
                return Ok(());
            }
            [true, false] => (edges[1], Some(left.value)),
            [false, true] => (edges[0], Some(right.value)),
            [false, false] => (edges[0], None),
        };
        self.steps.push(Step::Enter(visit));
        let mut next_slot = slot + 1;
        for (side, child) in children.into_iter().enumerate() {
            if let Node::Split(below) = child.node() {
                self.path.push(Passed { feature, guard: (slot, side), z: z * edges[side].share });
                self.visit(below, edges[side], next_slot, distinct)?;
                self.path.pop();
                next_slot += 1;
            }
        }
        self.steps.push(Step::Leave { edge, feature, leaf });
        Ok(())
    }
}
