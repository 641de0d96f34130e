//! Builds the tree that carries a drift forward, as a staircase over the times after training.

use gbm_model::model::{Child, Decision, Leaf, Split, Tree};

use super::region::{add_leaf, add_split};
use crate::input::{TimeFeature, TimeUnit};

/// A slope goes on for this fraction of the length of the history. The level then stays where it is.
const MAX_HORIZON_FRACTION: f64 = 0.5;
const MAX_STEPS: f64 = 48.0;

/// A change in the raw scores that is expected after the training rows.
#[derive(Clone, Copy)]
pub(crate) enum Drift {
    /// The change as `part` rises by 1 beyond its `last` value. `history` is how far it rose during training.
    Slope { part: TimeFeature, slope: f64, last: f64, history: f64 },
    /// A change for every row, in a model that cannot see the time.
    Level(f64),
}

/// The values of the time up to `end`, and the change in their raw scores.
struct Step {
    end: f64,
    change: f64,
}

impl Drift {
    pub(super) fn scaled(mut self, factor: f64) -> Self {
        let (Self::Slope { slope: change, .. } | Self::Level(change)) = &mut self;
        *change *= factor;
        self
    }

    /// Returns the tree. The leaf of the training rows gets `cover`.
    pub(super) fn to_tree(self, cover: f64) -> Tree {
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new() };
        match self {
            Self::Level(value) => add_leaf(&mut tree, Leaf { value, cover }),
            Self::Slope { part, slope, last, history } => {
                let horizon = MAX_HORIZON_FRACTION * history;
                let (width, margin) = match part.unit {
                    TimeUnit::Whole => (horizon / MAX_STEPS, 0.0),
                    _ => ((horizon / MAX_STEPS).ceil(), 0.5),
                };
                let step = |index: u32| {
                    let elapsed = if index == 0 { 0.0 } else { f64::from(index) * width };
                    Step { end: last + elapsed + margin, change: slope * elapsed + 0.0 }
                };
                let steps: Vec<Step> = (0..=(horizon / width).ceil() as u32).map(step).collect();
                add_steps(part.feature as u32, &steps, &mut tree)
            }
        };
        tree.leaves[0].cover = cover;
        tree
    }
}

/// Adds a balanced subtree that sends each value of a feature to its step, and a missing value to the first.
fn add_steps(feature: u32, steps: &[Step], tree: &mut Tree) -> Child {
    if let [step] = steps {
        return add_leaf(tree, Leaf { value: step.change, cover: 1.0 });
    }
    let halves: [&[Step]; 2] = steps.split_at(steps.len() / 2).into();
    let (decision, left, right) = (Decision::Numerical(steps[steps.len() / 2 - 1].end), Child::leaf(0), Child::leaf(0));
    let split = Split { feature, decision, missing_left: true, left, right, gain: 0.0 };
    add_split(tree, split, |tree, side| add_steps(feature, halves[side], tree))
}
