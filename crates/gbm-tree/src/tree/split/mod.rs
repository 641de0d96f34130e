//! Finds the best split of one leaf on one column, from its totals.
//!
//! Everything here is in the units of the gradients' scales. The score of a set of rows is `G² / (H + l2)`, and a
//! split gains the score of its two sides less that of the whole.

mod category;
mod ordered;
mod probe;
#[cfg(target_arch = "x86_64")]
mod shortlist;

use gbm_base::numeric::math::mix;

use super::histogram::{CumulativeHistogram, Form};
use crate::binning::FeatureBins;
use crate::loss::gradients::GradientSum;

/// What a split must satisfy, and how it is valued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitParams {
    pub min_rows: f64,
    /// At least one unit.
    pub min_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    /// Whether a number tries one random threshold rather than all, as in extremely randomised trees.
    pub extra_trees: bool,
    pub l2: f64,
    /// What sorting the categories gains by chance alone, for each category.
    pub category_penalty: f64,
}

/// The steps that a leaf may take, which monotone splits above it have narrowed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds(pub f64, pub f64);

impl Bounds {
    pub const NONE: Self = Self(f64::NEG_INFINITY, f64::INFINITY);

    /// The bounds of the two sides of a split whose steps meet at `middle`. `direction` is 1, -1 or 0.
    pub fn divided(self, middle: f64, direction: i8) -> [Self; 2] {
        let middle = self.hold(middle);
        match direction {
            0 => [self, self],
            1.. => [Self(self.0, middle), Self(middle, self.1)],
            _ => [Self(middle, self.1), Self(self.0, middle)],
        }
    }

    pub fn hold(self, step: f64) -> f64 {
        step.max(self.0).min(self.1)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SplitInfo {
    pub gain: f64,
    /// The gain less the penalty on many categories. Splits compete on this.
    pub penalized_gain: f64,
    pub column: usize,
    pub sides: [GradientSum; 2],
    pub condition: SplitCondition,
    pub missing_left: bool,
}

impl SplitInfo {
    /// The penalized gain that a split on another column must exceed to take this one's place.
    ///
    /// Columns that tie draw lots from the penalized gain's bits, so that no feature wins every tie by its name.
    pub fn bar_for(&self, column: usize) -> f64 {
        let lot = |column: usize| mix(self.penalized_gain.to_bits().wrapping_add(column as u64));
        if lot(column) > lot(self.column) { self.penalized_gain.next_down() } else { self.penalized_gain }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum SplitCondition {
    /// The first bin and those before it go left. The leaf has no rows after it, up to the second.
    UpTo(usize, usize),
    /// These bins go the way that missing values do not.
    Apart(Vec<u32>),
}

impl SplitParams {
    /// The size of a gradient, less the L1 penalty.
    #[inline(always)]
    fn pull(&self, gradient: f64) -> f64 {
        let pull = gradient.abs() - self.l1;
        if pull > 0.0 { pull } else { 0.0 }
    }

    /// The Newton step of some rows.
    pub fn step(&self, gradient: f64, hessian: f64) -> f64 {
        if hessian + self.l2 > 0.0 { -self.pull(gradient).copysign(gradient) / (hessian + self.l2) } else { 0.0 }
    }

    /// Whether some rows may form a leaf.
    #[inline(always)]
    pub fn allows(&self, sums: GradientSum) -> bool {
        sums.rows >= self.min_rows && sums.hessian >= self.min_hessian
    }

    /// The step of some rows within bounds, and their score at that step.
    fn bounded(&self, sums: GradientSum, bounds: Bounds) -> (f64, f64) {
        let step = bounds.hold(self.step(sums.gradient, sums.hessian));
        (step, -(2.0 * sums.gradient * step + (sums.hessian + self.l2) * step * step + 2.0 * self.l1 * step.abs()))
    }

    /// The score of two sides together, or `None` if they break a limit or run against `direction`.
    fn score(&self, sides: [GradientSum; 2], bounds: Bounds, direction: i8) -> Option<f64> {
        if !(self.allows(sides[0]) && self.allows(sides[1])) {
            return None;
        }
        if bounds == Bounds::NONE && direction == 0 {
            return Some(self.free_score::<true>(sides.map(|s| s.gradient), sides.map(|s| s.hessian)));
        }
        let [(left_step, left), (right_step, right)] = sides.map(|sums| self.bounded(sums, bounds));
        ((right_step - left_step) * f64::from(direction) >= 0.0).then_some(left + right)
    }

    /// The score of two unbounded sides, with one division. `L1` may be false if `l1` is zero.
    #[inline(always)]
    fn free_score<const L1: bool>(&self, gradients: [f64; 2], hessians: [f64; 2]) -> f64 {
        let [left, right] = if L1 { [self.pull(gradients[0]), self.pull(gradients[1])] } else { gradients };
        let (left_mass, right_mass) = (hessians[0] + self.l2, hessians[1] + self.l2);
        (left * left * right_mass + right * right * left_mass) / (left_mass * right_mass)
    }

    /// The gain of sides of this score, if it is enough and more than rounding.
    fn gain(&self, score: f64, whole: GradientSum, bounds: Bounds) -> Option<f64> {
        let gain = score - self.bounded(whole, bounds).1;
        (gain > self.min_gain && gain > 1e-13 * score.abs()).then_some(gain)
    }
}

/// One search: a leaf, and one column of its histogram.
pub(super) struct Search<'a> {
    pub split_params: &'a SplitParams,
    pub bounds: Bounds,
    pub column: usize,
    pub feature_bins: &'a FeatureBins,
    pub direction: i8,
    /// The penalized gain of an earlier column's split. One that is no better need not be returned.
    pub to_beat: f64,
    /// Chooses the threshold, with `extra_trees`.
    pub seed: u64,
}

impl Search<'_> {
    pub fn best(&self, totals: &CumulativeHistogram) -> Option<SplitInfo> {
        match (totals.form(), self.feature_bins.edges.is_some()) {
            (Form::Packed(totals), true) => ordered::best(self, totals),
            (Form::Wide(totals), true) => ordered::best(self, totals),
            (Form::Packed(totals), false) => category::best(self, totals),
            (Form::Wide(totals), false) => category::best(self, totals),
        }
    }

    pub fn probe(&self, totals: &CumulativeHistogram) -> Option<SplitInfo> {
        match totals.form() {
            Form::Packed(totals) => probe::random(self, totals),
            Form::Wide(totals) => probe::random(self, totals),
        }
    }
}
