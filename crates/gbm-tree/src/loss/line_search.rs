//! Finds the step that minimises any loss in each of some sets of rows, all of them together, from sums alone.
//!
//! It goes downhill in strides that double until the slope turns, and then narrows that bracket. It gives the step with
//! the least loss that it met, so a loss that is not convex, or not finite somewhere, never gets worse.

use gbm_base::Result;

use super::Totals;

#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// It ends when the slope, or the bracket, is down to this share of its first size.
    share: f64,
    passes: usize,
}

impl Precision {
    pub const LEAF: Self = Self { share: 1e-3, passes: 24 };
    pub const START: Self = Self { share: 1e-10, passes: 100 };
}

pub(super) struct LineSearch {
    pub origin: f64,
    /// The longest step, in first strides.
    pub reach: f64,
    pub precision: Precision,
}

/// One set's search. Distances and slopes are measured downhill.
struct Descent {
    /// The first stride, with its sign.
    stride: f64,
    first_slope: f64,
    /// The least loss so far, and its distance.
    best: (f64, f64),
    /// A distance where the loss still falls, and its slope. Then one where it has stopped, once that is known.
    near: (f64, f64),
    far: Option<(f64, f64)>,
    /// Whether the last trial moved the near end.
    was_near: Option<bool>,
    next: Option<f64>,
}

impl LineSearch {
    /// Each set's first stride is its `scale`. The loss's moments are its gradient, anything, and itself.
    pub fn run(&self, sets: &dyn Totals, scales: &[f64]) -> Result<Vec<f64>> {
        let begin = |([gradient, _, loss], scale): ([f64; 3], &f64)| Descent {
            stride: -scale * gradient.signum(),
            first_slope: -gradient.abs(),
            best: (loss, 0.0),
            near: (0.0, -gradient.abs()),
            far: None,
            was_near: None,
            next: (gradient != 0.0 && loss.is_finite()).then_some(1.0),
        };
        let first = sets.moments(&vec![Some(self.origin); scales.len()])?;
        let mut descents: Vec<Descent> = first.into_iter().zip(scales).map(begin).collect();
        for _ in 0..self.precision.passes {
            let steps: Vec<_> =
                descents.iter().map(|own| own.next.map(|next| self.origin + own.stride * next)).collect();
            if steps.iter().all(Option::is_none) {
                break;
            }
            for (descent, [gradient, _, loss]) in descents.iter_mut().zip(sets.moments(&steps)?) {
                descent.next =
                    descent.next.and_then(|at| descent.take(at, gradient * descent.stride.signum(), loss, self));
            }
        }
        Ok(descents.iter().map(|own| self.origin + own.stride * own.best.1).collect())
    }
}

impl Descent {
    /// Takes the result of a trial, and gives the distance of the next.
    fn take(&mut self, at: f64, slope: f64, loss: f64, search: &LineSearch) -> Option<f64> {
        let (share, is_lower) = (search.precision.share, loss.is_finite() && loss <= self.best.0);
        if is_lower {
            self.best = (loss, at);
        }
        if is_lower && slope.abs() <= share * self.first_slope.abs() {
            return None;
        }
        // A loss that falls but lies higher has passed over a hill.
        let is_near = slope < 0.0 && loss.is_finite() && (is_lower || self.far.is_some_and(|far| far.1 > 0.0));
        if is_near {
            self.near = (at, slope);
        } else {
            self.far = Some((at, if loss.is_finite() { slope } else { 0.0 }));
        }
        let is_repeat = self.was_near.replace(is_near) == Some(is_near);
        let Some(far) = &mut self.far else { return Some(2.0 * at).filter(|&next| next <= search.reach) };
        // The Illinois rule: an end that stays put counts for less, so that it cannot hold the secant back.
        if is_repeat {
            *(if is_near { &mut far.1 } else { &mut self.near.1 }) /= 2.0;
        }
        let (width, part) = (far.0 - self.near.0, self.near.1 / (self.near.1 - far.1));
        (width > share * far.0.max(0.1))
            .then_some(self.near.0 + width * if far.1 > 0.0 { part.clamp(0.02, 0.98) } else { 0.5 })
    }
}
