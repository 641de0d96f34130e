//! The rule that turns a prediction and a margin into a conformal prediction interval, and its inverse.
//!
//! A row's predictions are given as `[low, high]`: its lowest and highest quantile, or its one prediction twice.

use super::ObjectiveKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntervalShape {
    /// The factors on the margin below the prediction and above it.
    pub side_factors: [f64; 2],
    /// The minimum and the maximum that bounds are clamped to.
    pub range: [f64; 2],
    /// The margin is proportional to `max(prediction, floor)` raised to this power.
    pub power: f64,
    pub floor: f64,
}

impl IntervalShape {
    /// Returns the shape that has the same margin on both sides and at every prediction.
    pub fn symmetric(objective: &ObjectiveKind) -> Self {
        let min = if objective.has_log_link() { 0.0 } else { f64::NEG_INFINITY };
        Self { side_factors: [1.0; 2], range: [min, f64::INFINITY], power: 0.0, floor: 1.0 }
    }

    /// Returns the factor on the margin at a prediction.
    #[inline]
    pub fn margin_factor(&self, prediction: f64) -> f64 {
        if self.power == 0.0 { 1.0 } else { libm::pow(prediction.max(self.floor), self.power) }
    }

    /// Returns the lower and the upper bound around a row's predictions. The bounds are NaN if the predictions are NaN.
    #[inline]
    pub fn bounds(&self, [low, high]: [f64; 2], margin: f64) -> [f64; 2] {
        let [min, max] = self.range;
        // A negative margin narrows quantiles that were too far apart, but no further than to their midpoint.
        let margin = margin.max((low - high) / 2.0);
        let [below, above] = self.side_factors.map(|factor| factor * margin);
        let lower = low - below;
        let upper = if high + above < lower { lower } else { high + above };
        [lower, upper].map(|bound| bound.clamp(min, max))
    }

    /// Returns the smallest margin whose bounds contain `target`. This is the row's conformity score, or error.
    #[inline]
    pub fn required_margin(&self, [low, high]: [f64; 2], target: f64) -> f64 {
        let ([min, max], [factor_below, factor_above]) = (self.range, self.side_factors);
        // Bounds are clamped to the range, so a bound cannot pass a target that lies at the end of the range.
        let below = if target >= max { (low - target).min(0.0) } else { low - target };
        let above = if target <= min { (target - high).min(0.0) } else { target - high };
        // Adding 0.0 turns -0.0 into 0.0.
        (below / factor_below).max(above / factor_above) + 0.0
    }
}
