//! The result of a split search.

use gbm_base::numeric::math::mix;

use crate::loss::gradients::GradientSum;

/// A candidate split of one leaf.
#[derive(Clone, Debug)]
pub(crate) struct SplitInfo {
    pub gain: f64,
    /// The gain minus the penalty for many categories, times the feature's weight. Splits compete on this value.
    pub penalized_gain: f64,
    pub column: usize,
    /// The sums of the left side and of the right side.
    pub sides: [GradientSum; 2],
    pub condition: SplitCondition,
    pub missing_left: bool,
}

impl SplitInfo {
    /// Returns the penalized gain that a split on `column` must exceed to replace this split.
    ///
    /// A hash of the gain and the column breaks ties, so that no feature wins every tie because of its name.
    pub fn gain_to_beat(&self, column: usize) -> f64 {
        let tie_break = |column: usize| mix(self.penalized_gain.to_bits().wrapping_add(column as u64));
        if tie_break(column) > tie_break(self.column) { self.penalized_gain.next_down() } else { self.penalized_gain }
    }

    /// Returns whether this split should replace `earlier`, which is on an earlier column.
    pub fn beats(&self, earlier: &Self) -> bool {
        self.penalized_gain > earlier.gain_to_beat(self.column)
    }
}

/// Which bins go to each side of a split. [`SplitInfo::missing_left`] decides for the bin of the missing values.
#[derive(Clone, Debug)]
pub(crate) enum SplitCondition {
    /// The bins up to and including `bin` go left. The leaf has no rows in the bins after `bin`, up to and including
    /// `gap_end`, so the threshold may lie anywhere in that gap.
    Numerical { bin: usize, gap_end: usize },
    /// The listed bins go to the opposite side from the missing values. All the other bins follow the missing values.
    Categorical(Vec<u32>),
}
