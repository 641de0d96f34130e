//! The baseline hazard of a Cox model, which turns a hazard ratio into a probability of survival.

/// The cumulative hazard of a row whose hazard ratio is 1. It is a step function of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BaselineHazard {
    /// The steps, in ascending order of time.
    pub steps: Vec<HazardStep>,
}

/// One step of a [`BaselineHazard`]. Stored models hold its fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct HazardStep {
    pub time: f64,
    /// The cumulative hazard from `time` until the next step.
    pub hazard: f64,
}

impl BaselineHazard {
    /// Returns the probability of no event up to and including `time`. The result is NaN if either argument is NaN.
    pub fn survival(&self, time: f64, hazard_ratio: f64) -> f64 {
        let steps_passed = self.steps.partition_point(|step| step.time <= time);
        let hazard = self.steps[..steps_passed].last().map_or(0.0, |step| step.hazard);
        if time.is_nan() { time } else { libm::exp(-hazard * hazard_ratio) }
    }

    /// Returns whether every number is finite, the times rise, and the hazard is never negative and never falls.
    pub(super) fn is_valid(&self) -> bool {
        let is_finite =
            self.steps.iter().all(|step| step.time.is_finite() && (0.0..f64::INFINITY).contains(&step.hazard));
        let is_ordered = self.steps.is_sorted_by(|step, next| step.time < next.time && step.hazard <= next.hazard);
        is_finite && is_ordered
    }
}
