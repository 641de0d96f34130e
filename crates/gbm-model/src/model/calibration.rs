//! What a model keeps for conformal intervals: its errors on held-out rows, and the rule that makes bounds of an error.

use super::{ModelData, ObjectiveKind};

/// How far the validation rows' targets fell outside their predictions.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// The number of validation rows or, with weights, of the equal rows that would tell as much.
    pub rows: u64,
    /// In ascending order. Of `m` errors kept, the `i`th (from 1) has the rank `ceil(i * rows / m)`.
    pub errors: Vec<f64>,
    /// `None` in a model whose intervals all have one width.
    pub shape: Option<IntervalShape>,
    /// Predicts what a row's errors are multiplied by. Its last feature is the prediction, and the others the model's.
    pub scale: Option<Box<ModelData>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntervalShape {
    /// The factors on the margin below the prediction, and above it.
    pub sides: [f64; 2],
    /// The least bound and the greatest.
    pub range: [f64; 2],
    /// The margin grows as this power of the prediction, or of `floor` if that is greater.
    pub power: f64,
    pub floor: f64,
}

impl Calibration {
    /// The error of rank `(rows + 1) * coverage`, or the next one kept. It is infinite for too small a holdout.
    pub fn margin(&self, coverage: f64) -> f64 {
        let (rows, kept) = (u128::from(self.rows), self.errors.len() as u128);
        let rank = (((rows + 1) as f64 * coverage - 1e-9).ceil() as u128).max(1);
        self.errors.get(((rank - 1) * kept / rows) as usize).copied().unwrap_or(f64::INFINITY)
    }
}

impl IntervalShape {
    /// The same margin on both sides.
    pub fn even(objective: &ObjectiveKind) -> Self {
        let least = if objective.has_log_link() { 0.0 } else { f64::NEG_INFINITY };
        Self { sides: [1.0; 2], range: [least, f64::INFINITY], power: 0.0, floor: 1.0 }
    }

    /// The factor on the margin at some prediction.
    pub fn growth(&self, prediction: f64) -> f64 {
        if self.power == 0.0 { 1.0 } else { libm::pow(prediction.max(self.floor), self.power) }
    }

    /// The bounds around a row's least and greatest prediction. They are NaN if those are.
    pub fn bounds(&self, [low, high]: [f64; 2], margin: f64) -> [f64; 2] {
        // A negative margin narrows quantiles that were too wide, down to the point between them.
        let [below, above] = self.sides.map(|side| side * margin.max((low - high) / 2.0));
        let lower = low - below;
        let upper = if high + above < lower { lower } else { high + above };
        [lower, upper].map(|bound| bound.clamp(self.range[0], self.range[1]))
    }

    /// The least margin whose bounds hold a target.
    pub fn error(&self, [low, high]: [f64; 2], target: f64) -> f64 {
        // A bound that would pass the end of the range lies on it.
        let below = if target >= self.range[1] { (low - target).min(0.0) } else { low - target };
        let above = if target <= self.range[0] { (target - high).min(0.0) } else { target - high };
        (below / self.sides[0]).max(above / self.sides[1]) + 0.0
    }
}
