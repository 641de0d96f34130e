//! Turns a tree into the steps of a depth-first traversal, and computes everything that does not depend on the row.
//! The symbols `a(t)`, `u` and `z` are defined in the header of the parent module.
//!
//! Each split on the current path has a slot in the kernel's stack. Slot 0 belongs to an imaginary parent of the root.

use gbm_base::limits::TREE_DEPTH;
use gbm_base::{Result, ensure};

use super::quadrature::rule_for;
use crate::model::{Child, Decision, EncodingRule, Leaf, ModelData, Node, Split, Tree};

/// What gets a SHAP value of its own.
#[derive(Clone, Copy)]
pub(super) enum Attribution {
    /// Each feature gets one value. The value of a hybrid model's pair is shared equally between its two features.
    PerFeature,
    /// Each encoding of free text or tags counts as a separate feature.
    PerInput,
}

pub(super) struct Traversal<'a> {
    /// The mean of the tree's leaf values, weighted by cover.
    pub mean: f64,
    pub steps: Vec<Step<'a>>,
    /// The number of stack slots that the steps use.
    pub n_slots: usize,
    /// The number of points in the quadrature rule.
    pub n_points: usize,
    /// A run of `n_points` points for each value of `z`. The first run is for `z = 1`.
    pub points: Vec<Point>,
}

/// The values that the kernel needs at one quadrature point `t`.
#[derive(Clone, Copy)]
pub(super) struct Point {
    /// `a(t)`.
    pub presence: f64,
    /// `a'(t)`, multiplied by the point's quadrature weight.
    pub slope: f64,
}

/// The edge from a split to one child. A row takes it with probability `cover_fraction + sign * u * a(t)`.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The split's slot.
    pub slot: usize,
    /// Where the split's run starts in [`Traversal::points`].
    pub first_point: usize,
    pub cover_fraction: f64,
    /// 1 for the left child and -1 for the right child.
    pub sign: f64,
}

/// The nearest edge above a split that uses the same feature. The default refers to slot 0, which every row follows.
#[derive(Clone, Copy, Default)]
pub(super) struct Guard {
    pub slot: usize,
    /// 0 for the left child and 1 for the right child.
    pub side: usize,
}

/// What the kernel needs when it arrives at a split.
pub(super) struct Visit<'a> {
    /// The edge from the split's parent.
    pub from: Edge,
    /// The edge to the split's left child.
    pub left: Edge,
    /// The feature whose SHAP value the split adds to.
    pub feature: usize,
    /// The input that the split reads.
    pub input: usize,
    pub route: Route<'a>,
    pub guard: Guard,
}

pub(super) enum Step<'a> {
    /// On the way down, puts a split's reach in its slot.
    Enter(Visit<'a>),
    /// Enters and leaves a split whose children are both leaves. `gap` is the left leaf's value minus the right leaf's.
    TwoLeaves { visit: Visit<'a>, mean: f64, gap: f64 },
    /// On the way up, adds a split's contribution to its feature, and replaces its reach by its mean. The mean of the
    /// child on `edge` is in the next slot. The other child is a leaf with the value `leaf`, or is in the slot after
    /// that.
    Leave { edge: Edge, feature: usize, leaf: Option<f64> },
}

/// [`Split::goes_left`], in the forms that are fastest on many rows.
pub(super) enum Route<'a> {
    /// A value goes left if it is at most this threshold, so NaN goes right.
    AtMost(f64),
    /// A value goes left unless it is above this threshold, so NaN goes left.
    NotAbove(f64),
    /// A bit for each code, which is set if the code goes left. The last of the 256 bits is for missing values.
    Codes(Box<[u64; 4]>),
    Other(&'a Split),
}

impl<'a> Route<'a> {
    fn for_split(split: &'a Split, data: &ModelData) -> Self {
        let categories = data.features[split.feature as usize].categories.as_ref();
        let n_categories = categories.map_or(0, |categories| categories.len());
        let compare = |threshold| if split.missing_left { Self::NotAbove(threshold) } else { Self::AtMost(threshold) };
        match &split.decision {
            Decision::Numerical(threshold) => compare(*threshold),
            Decision::Derived { threshold, .. } if data.input_rule(split).is_some() => compare(*threshold),
            Decision::Categorical(codes) if n_categories < 256 => {
                let mut bits = [if split.missing_left { u64::MAX } else { 0 }; 4];
                codes.iter().for_each(|&code| bits[code as usize / 64] ^= 1 << (code % 64));
                Self::Codes(Box::new(bits))
            }
            _ => Self::Other(split),
        }
    }
}

/// An edge on the path from the root to the current split.
#[derive(Clone, Copy)]
struct PathEdge {
    feature: usize,
    /// The guard that refers to this edge.
    guard: Guard,
    /// The product of the cover fractions on this feature, down to and including this edge.
    z: f64,
}

struct Builder<'a, 'p> {
    tree: &'a Tree,
    data: &'p ModelData,
    attribution: Attribution,
    subtrees: Vec<Leaf>,
    path: Vec<PathEdge>,
    /// The `z` of each run of points. Until the length of a run is known, an edge's `first_point` is an index here.
    z_of_run: Vec<f64>,
    /// The largest number of distinct features on any path.
    max_distinct: usize,
    n_slots: usize,
    steps: Vec<Step<'a>>,
}

impl<'a> Traversal<'a> {
    /// Returns a tree's traversal, or an error if the tree is too deep to explain.
    pub fn build(tree: &'a Tree, data: &ModelData, attribution: Attribution) -> Result<Self> {
        let subtrees = tree.subtree_summaries();
        let mean = tree.node_summary(tree.root(), &subtrees).value;
        let mut builder = Builder {
            tree,
            data,
            attribution,
            subtrees,
            path: vec![],
            z_of_run: vec![1.0],
            max_distinct: 0,
            n_slots: 1,
            steps: vec![],
        };
        if !tree.splits.is_empty() {
            let into_root = Edge { slot: 0, first_point: 0, cover_fraction: 1.0, sign: 0.0 };
            builder.visit(0, into_root, 1, 0)?;
        }
        let Builder { z_of_run, max_distinct, n_slots, mut steps, .. } = builder;
        let rule = rule_for(max_distinct);
        let n_points = rule.len();
        for step in &mut steps {
            match step {
                Step::Enter(visit) | Step::TwoLeaves { visit, .. } => {
                    visit.from.first_point *= n_points;
                    visit.left.first_point *= n_points;
                }
                Step::Leave { edge, .. } => edge.first_point *= n_points,
            }
        }
        let mut points = Vec::with_capacity(z_of_run.len() * n_points);
        for z in z_of_run {
            points.extend(rule.iter().map(|&(t, weight)| {
                let inverse = 1.0 / (t + (1.0 - t) * z);
                Point { presence: t * inverse, slope: weight * z * inverse * inverse }
            }));
        }
        Ok(Self { mean, steps, n_slots, n_points, points })
    }
}

impl Builder<'_, '_> {
    /// Adds the steps of a split and of everything below it. `distinct` is the number of distinct features above it.
    fn visit(&mut self, index: usize, from: Edge, slot: usize, distinct: usize) -> Result<()> {
        ensure!(
            self.path.len() < TREE_DEPTH,
            Limit,
            "a tree of more than {TREE_DEPTH} levels is past the limit for explaining. Train with a lower 'max_depth'."
        );
        let split = &self.tree.splits[index];
        let input = self.data.input_index(split);
        let feature = match (self.attribution, self.data.input_rule(split)) {
            (Attribution::PerInput, _) | (_, Some(EncodingRule::Pair { .. })) => input,
            (Attribution::PerFeature, _) => split.feature as usize,
        };
        let same_feature_above = self.path.iter().rev().find(|edge| edge.feature == feature).copied();
        let (guard, z, run) = match same_feature_above {
            Some(above) => {
                self.z_of_run.push(above.z);
                (above.guard, above.z, self.z_of_run.len() - 1)
            }
            None => (Guard::default(), 1.0, 0),
        };
        let distinct = distinct + usize::from(same_feature_above.is_none());
        self.max_distinct = self.max_distinct.max(distinct);
        self.n_slots = self.n_slots.max(slot + 1);

        let children = [split.left, split.right];
        let [left, right] = children.map(|child| self.tree.node_summary(child, &self.subtrees));
        let cover = left.cover + right.cover;
        let left_fraction = if cover > 0.0 { left.cover / cover } else { 0.5 };
        let left_edge = Edge { slot, first_point: run, cover_fraction: left_fraction, sign: 1.0 };
        let right_edge = Edge { cover_fraction: 1.0 - left_fraction, sign: -1.0, ..left_edge };
        let visit = Visit { from, left: left_edge, feature, input, route: Route::for_split(split, self.data), guard };
        let is_leaf = |child: Child| matches!(child.node(), Node::Leaf(_));
        let (edge, leaf) = match children.map(is_leaf) {
            [true, true] => {
                self.steps.push(Step::TwoLeaves {
                    visit,
                    mean: self.subtrees[index].value,
                    gap: left.value - right.value,
                });
                return Ok(());
            }
            [true, false] => (right_edge, Some(left.value)),
            [false, true] => (left_edge, Some(right.value)),
            [false, false] => (left_edge, None),
        };
        self.steps.push(Step::Enter(visit));
        let mut next_slot = slot + 1;
        for (side, (child, child_edge)) in children.into_iter().zip([left_edge, right_edge]).enumerate() {
            if let Node::Split(below) = child.node() {
                self.path.push(PathEdge { feature, guard: Guard { slot, side }, z: z * child_edge.cover_fraction });
                self.visit(below, child_edge, next_slot, distinct)?;
                self.path.pop();
                next_slot += 1;
            }
        }
        self.steps.push(Step::Leave { edge, feature, leaf });
        Ok(())
    }
}
