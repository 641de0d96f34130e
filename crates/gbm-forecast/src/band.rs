//! Sizes the band around a forecast from the errors of earlier ones.

use crate::numbers::{mean, quantile};

/// How many independent errors it takes to count as much as the band that theory gives.
const WEIGHT_OF_PRIOR: f64 = 6.0;
/// In units of the scale. Larger errors come from a break, which has widened the scale already.
const LARGEST_ERROR: f64 = 8.0;

pub(crate) struct Band {
    /// Errors grow as this power of the step, beyond what their scale says.
    power: f64,
    /// The distances below a forecast and above it at the first step, in units of the scale.
    sides: [f64; 2],
}

impl Band {
    /// Each error is in units of its scale, and has its step. Together they tell as much as `independent` separate ones.
    pub fn new(errors: &[(usize, f64)], independent: f64, coverage: f64) -> Self {
        let trust = if errors.is_empty() { 0.0 } else { independent / (independent + WEIGHT_OF_PRIOR) };
        let logs = || errors.iter().map(|&(step, error)| (libm::log(step as f64), libm::log(error.abs() + 0.5)));
        let centre = mean(logs().map(|own| own.0));
        let slope = mean(logs().map(|(step, size)| (step - centre) * size))
            / mean(logs().map(|(step, _)| (step - centre).powi(2)));
        let power = if slope > 0.0 { (trust * 1.6 * slope).min(0.7) } else { 0.0 } + (1.0 - trust) * 0.1;
        let at_first_step = |&(step, error): &(usize, f64)| {
            (error / libm::pow(step as f64, power)).clamp(-LARGEST_ERROR, LARGEST_ERROR)
        };
        let mut sorted: Vec<f64> = errors.iter().map(at_first_step).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        // That of a logistic distribution, with a margin for errors that are larger than those which were fitted.
        let prior = 0.9 * libm::log((1.0 + coverage) / (1.0 - coverage));
        let seen = |level: f64| if sorted.is_empty() { 0.0 } else { quantile(&sorted, level) };
        let sides = [-seen((1.0 - coverage) / 2.0), seen((1.0 + coverage) / 2.0)].map(|side| side.max(0.0));
        // A past that erred to one side says less about the next error than its size does.
        let even = sides[0].midpoint(sides[1]);
        // Errors from short pasts are larger than those to come, and few errors miss the large ones.
        let margin = 0.9 + 1.0 / independent.max(4.0).sqrt();
        Self { power, sides: sides.map(|side| trust * side.midpoint(even) * margin + (1.0 - trust) * prior) }
    }

    pub fn sides(&self, step: usize) -> [f64; 2] {
        self.sides.map(|side| side * libm::pow(step as f64, self.power))
    }
}
