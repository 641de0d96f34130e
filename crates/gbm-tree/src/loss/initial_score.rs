//! Two ways to compute the initial score of a loss from the sums of its first two moments.

use gbm_base::Result;

use super::aggregates::{MomentSums, RowAggregates};

/// Stands in for a mean or a probability of zero, whose logarithm would not be a finite score.
pub(super) const MIN_MEAN: f64 = 1e-9;

const MAX_ITERATIONS: usize = 100;
/// The search ends when its next move, or its bracket, is at most this fraction of the longest move allowed.
const TOLERANCE: f64 = 1e-12;

/// Returns the sum of the first moment divided by the sum of the second, with nothing added to the scores.
pub(super) fn moment_ratio(rows: &dyn RowAggregates) -> Result<f64> {
    let MomentSums { first: numerator, second: denominator, .. } = rows.sum_moments(&[Some(0.0)])?[0];
    Ok(numerator / denominator)
}

/// Returns the score at which the total gradient crosses zero. The moments must be the gradient and the hessian.
///
/// It uses Newton's method, and keeps a bracket around the root. When a Newton step is unsafe, it bisects the bracket,
/// or takes a long step downhill if one end of the bracket is still unknown.
pub(super) fn find_zero_gradient(rows: &dyn RowAggregates) -> Result<f64> {
    let (mut low, mut high, mut score) = (f64::NEG_INFINITY, f64::INFINITY, 0.0_f64);
    let mut last_move = f64::INFINITY;
    for _ in 0..MAX_ITERATIONS {
        let MomentSums { first: gradient, second: hessian, .. } = rows.sum_moments(&[Some(score)])?[0];
        if gradient < 0.0 {
            low = score;
        } else {
            high = score;
        }
        let newton_step = -gradient / hessian;
        let max_move = 1.0 + 3.0 * score.abs();
        if gradient == 0.0 || gradient.is_nan() || newton_step.abs().min(high - low) <= TOLERANCE * max_move {
            break;
        }
        let is_converging = hessian > 0.0 && newton_step.abs() < max_move.min(last_move / 2.0);
        let next = match score + newton_step {
            next if is_converging && low < next && next < high => next,
            _ if (high - low).is_finite() => low.midpoint(high),
            _ => score - gradient.signum() * max_move,
        };
        last_move = (next - score).abs();
        score = next;
    }
    Ok(score)
}
