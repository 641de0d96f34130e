//! Finds the step that minimises a loss in each of several sets of rows. All the sets share each pass over the rows.
//!
//! The search goes downhill, doubling its distance until the slope turns, and then narrows that bracket by the secant
//! method. It returns the step with the lowest loss that it saw. So the loss never gets worse, even if it is not convex
//! or is not finite somewhere.
//!
//! The loss's `write_moments` must write the gradient as moment 0, and the loss itself as moment 2.

use gbm_base::Result;

use super::aggregates::{MomentSums, RowAggregates};

#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The search ends when the slope is this fraction of the first slope, or the bracket this fraction of its
    /// distance.
    tolerance: f64,
    max_passes: usize,
}

impl Precision {
    pub const LEAF: Self = Self { tolerance: 1e-3, max_passes: 24 };
    pub const INITIAL_SCORE: Self = Self { tolerance: 1e-10, max_passes: 100 };
}

pub(super) struct LineSearch {
    /// The step from which the search starts.
    pub origin: f64,
    /// How far from the origin the search may go, in multiples of the first stride.
    pub max_distance: f64,
    pub precision: Precision,
}

/// The state of one set's search. Distances are multiples of `stride`, and a negative slope means that the loss falls.
struct Descent {
    /// The first stride, signed so that it points downhill.
    stride: f64,
    first_slope: f64,
    best_loss: f64,
    best_distance: f64,
    /// The end of the bracket at which the loss is still falling.
    near: BracketEnd,
    /// The end at which the loss has stopped falling, once a trial has found one.
    far: Option<BracketEnd>,
    /// Whether the last trial moved the near end. It is `None` before the first trial.
    last_moved_near: Option<bool>,
    /// The distance of the next trial, or `None` when the search has ended.
    next_distance: Option<f64>,
}

#[derive(Clone, Copy)]
struct BracketEnd {
    distance: f64,
    slope: f64,
}

impl LineSearch {
    /// Returns the best step for each set, given the length of each set's first stride. The loss's first moment must be
    /// its gradient, and the third must be the loss itself.
    pub fn run(&self, sets: &dyn RowAggregates, strides: &[f64]) -> Result<Vec<f64>> {
        let begin = |(MomentSums { first: gradient, loss, .. }, stride): (MomentSums, &f64)| Descent {
            stride: -stride * gradient.signum(),
            first_slope: -gradient.abs(),
            best_loss: loss,
            best_distance: 0.0,
            near: BracketEnd { distance: 0.0, slope: -gradient.abs() },
            far: None,
            last_moved_near: None,
            next_distance: (gradient != 0.0 && loss.is_finite()).then_some(1.0),
        };
        let step_at = |descent: &Descent, distance: f64| self.origin + descent.stride * distance;
        let at_origin = sets.sum_moments(&vec![Some(self.origin); strides.len()])?;
        let mut descents: Vec<Descent> = at_origin.into_iter().zip(strides).map(begin).collect();
        for _ in 0..self.precision.max_passes {
            let steps: Vec<_> = descents.iter().map(|descent| Some(step_at(descent, descent.next_distance?))).collect();
            if steps.iter().all(Option::is_none) {
                break;
            }
            for (descent, MomentSums { first: gradient, loss, .. }) in
                descents.iter_mut().zip(sets.sum_moments(&steps)?)
            {
                let Some(distance) = descent.next_distance else { continue };
                let slope = gradient * descent.stride.signum();
                descent.next_distance = descent.record_trial(distance, slope, loss, self);
            }
        }
        Ok(descents.iter().map(|descent| step_at(descent, descent.best_distance)).collect())
    }
}

impl Descent {
    /// Records the result of a trial. Returns the distance of the next trial, or `None` if the search has ended.
    fn record_trial(&mut self, distance: f64, slope: f64, loss: f64, search: &LineSearch) -> Option<f64> {
        let tolerance = search.precision.tolerance;
        let is_best = loss.is_finite() && loss <= self.best_loss;
        if is_best {
            (self.best_loss, self.best_distance) = (loss, distance);
        }
        if is_best && slope.abs() <= tolerance * self.first_slope.abs() {
            return None;
        }
        // A trial at which the loss is falling, but is above the best so far, has passed over a hill. It becomes the
        // far end, unless the far end is already known to slope upwards.
        let moves_near = slope < 0.0 && loss.is_finite() && (is_best || self.far.is_some_and(|far| far.slope > 0.0));
        if moves_near {
            self.near = BracketEnd { distance, slope };
        } else {
            self.far = Some(BracketEnd { distance, slope: if loss.is_finite() { slope } else { 0.0 } });
        }
        let moved_same_end = self.last_moved_near.replace(moves_near) == Some(moves_near);
        let (near, Some(far)) = (&mut self.near, &mut self.far) else {
            return Some(2.0 * distance).filter(|&next| next <= search.max_distance);
        };
        // The Illinois rule: halve the slope of an end that stays put, so that it cannot hold the secant back.
        if moved_same_end {
            *(if moves_near { &mut far.slope } else { &mut near.slope }) /= 2.0;
        }
        let width = far.distance - near.distance;
        let secant_fraction = near.slope / (near.slope - far.slope);
        let fraction = if far.slope > 0.0 { secant_fraction.clamp(0.02, 0.98) } else { 0.5 };
        (width > tolerance * far.distance.max(0.1)).then_some(near.distance + width * fraction)
    }
}
