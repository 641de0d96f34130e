//! Builds the tree that carries a drift forward, as a staircase over the times after training.

use gbm_model::model::{Child, Decision, Leaf, Split, Tree};

use super::region::{add_leaf, add_split};
use crate::input::{TimeAxis, TimeFeature, TimeUnit};

/// A slope goes on for this fraction of the length of the history. The level then stays where it is.
const MAX_HORIZON_FRACTION: f64 = 0.5;
/// The most steps along one feature.
const MAX_STEPS: f64 = 48.0;

/// A change in the raw scores that is expected after the training rows.
#[derive(Clone, Copy)]
pub(crate) enum Drift {
    /// The change for each unit of time after `last_time`. `history` is the length of time that training saw.
    Slope { slope: f64, last_time: f64, history: f64 },
    /// A change for every row, in a model that cannot see the time.
    Level(f64),
}

impl Drift {
    /// Returns the tree. The leaf of the training rows gets `cover`.
    pub(super) fn to_tree(self, time: &TimeAxis, cover: f64) -> Tree {
        let (slope, last_time, history) = match self {
            Self::Level(value) => return Tree { splits: Vec::new(), leaves: vec![Leaf { value, cover }] },
            Self::Slope { slope, last_time, history } => (slope, last_time, history),
        };
        // The first two parts that vary, such as the year and the month, give steps that are short enough.
        let parts = time.features.iter().copied().zip(time.feature_values(last_time));
        let parts: Vec<_> = parts.filter(|(part, _)| part.range.min < part.range.max).take(2).collect();
        let staircase = Staircase { slope, horizon: MAX_HORIZON_FRACTION * history };
        let mut tree = Tree { splits: Vec::new(), leaves: Vec::new() };
        staircase.add_parts(&parts, true, 0.0, &mut tree);
        tree.leaves[0].cover = cover;
        tree
    }
}

struct Staircase {
    slope: f64,
    horizon: f64,
}

/// The values of a feature up to `end`, and the time from the last training row to a typical one of them.
struct Step {
    end: f64,
    elapsed: f64,
}

impl Staircase {
    /// Adds the steps along `parts`, each of which comes with its value on the last training row.
    /// `elapsed` is the time that the longer parts account for.
    fn add_parts(&self, parts: &[(TimeFeature, f64)], is_longest: bool, elapsed: f64, tree: &mut Tree) -> Child {
        let Some((&(part, last), shorter_parts)) = parts.split_first() else {
            return add_leaf(tree, Leaf { value: self.slope * elapsed.clamp(0.0, self.horizon) + 0.0, cover: 1.0 });
        };
        // The longest part goes on from its last value, and a shorter one starts again with each step of that.
        let (first, end) =
            if is_longest { (last, last + self.horizon / part.length) } else { (part.range.min, part.range.max) };
        let is_whole_number = part.unit != TimeUnit::Whole;
        let width =
            if is_whole_number { ((end - first) / MAX_STEPS).ceil().max(1.0) } else { (end - first) / MAX_STEPS };
        let step = |index: usize| {
            let value = first + index as f64 * width;
            // A step's lowest value is its typical one, so that no row within the period is moved.
            let lowest = if index > 0 && is_whole_number { value - width + 1.0 } else { value };
            Step {
                end: value + if is_whole_number { 0.5 } else { 0.0 },
                elapsed: elapsed + (lowest - last) * part.length,
            }
        };
        let steps: Vec<Step> = (0..=((end - first) / width).ceil() as usize).map(step).collect();
        let add_step = |tree: &mut Tree, step: &Step| self.add_parts(shorter_parts, false, step.elapsed, tree);
        if !is_longest || shorter_parts.is_empty() {
            return add_steps(part.feature, &steps, &add_step, tree);
        }
        // In the years before the last, a late month is still within the period.
        add_split(tree, split_at(part.feature, last - 0.5), |tree, side| match side {
            0 => self.add_parts(&[], false, 0.0, tree),
            _ => add_steps(part.feature, &steps, &add_step, tree),
        })
    }
}

/// Adds a balanced subtree that sends each value of a feature to its step.
fn add_steps(feature: usize, steps: &[Step], add_step: &impl Fn(&mut Tree, &Step) -> Child, tree: &mut Tree) -> Child {
    if let [step] = steps {
        return add_step(tree, step);
    }
    let halves: [&[Step]; 2] = steps.split_at(steps.len() / 2).into();
    let split = split_at(feature, steps[steps.len() / 2 - 1].end);
    add_split(tree, split, |tree, side| add_steps(feature, halves[side], add_step, tree))
}

fn split_at(feature: usize, threshold: f64) -> Split {
    let (left, right) = (Child::leaf(0), Child::leaf(0));
    Split {
        feature: feature as u32,
        decision: Decision::Numerical(threshold),
        missing_left: true,
        left,
        right,
        gain: 0.0,
    }
}
