//! The baseline hazard of a Cox model, which turns a hazard ratio into a probability of survival.

/// The cumulative hazard of a row whose hazard ratio is 1. It is a step function of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BaselineHazard {
    /// Pairs of a time and the cumulative hazard from that time on, in ascending order of time.
    pub steps: Vec<(f64, f64)>,
}

impl BaselineHazard {
    /// Returns the probability of no event up to and including `time`. The result is NaN if either argument is NaN.
    pub fn survival(&self, time: f64, hazard_ratio: f64) -> f64 {
        let steps_passed = self.steps.partition_point(|&(step_time, _)| step_time <= time);
        let hazard = self.steps[..steps_passed].last().map_or(0.0, |&(_, hazard)| hazard);
        if time.is_nan() { time } else { libm::exp(-hazard * hazard_ratio) }
    }

    /// Returns whether every number is finite, the times rise, and the hazard is never negative and never falls.
    pub(super) fn is_valid(&self) -> bool {
        let is_finite =
            self.steps.iter().all(|&(time, hazard)| time.is_finite() && (0.0..f64::INFINITY).contains(&hazard));
        let is_ordered = self
            .steps
            .is_sorted_by(|(time, hazard), (next_time, next_hazard)| time < next_time && hazard <= next_hazard);
        is_finite && is_ordered
    }
}
