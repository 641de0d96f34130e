//! What a Cox model keeps to turn a hazard ratio into a probability of survival.

/// The cumulative hazard at a ratio of 1, which is a step function of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Baseline {
    /// Each time at which it rises, in ascending order, and its value from then on.
    pub steps: Vec<(f64, f64)>,
}

impl Baseline {
    /// The probability of no event up to and including a time. It is NaN if either argument is.
    pub fn survival(&self, time: f64, ratio: f64) -> f64 {
        let hazard = self.steps[..self.steps.partition_point(|step| step.0 <= time)].last().map_or(0.0, |step| step.1);
        if time.is_nan() { time } else { libm::exp(-hazard * ratio) }
    }

    pub fn is_sound(&self) -> bool {
        let is_finite =
            self.steps.iter().all(|&(time, hazard)| time.is_finite() && (0.0..f64::INFINITY).contains(&hazard));
        is_finite && self.steps.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1)
    }
}
