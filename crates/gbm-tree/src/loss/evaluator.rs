//! Evaluates a loss in each round, and chooses the scales at which the loss and its derivatives are rounded.
//!
//! Each scale is a power of two that depends only on the values, never on their order or their shards. A pass over the
//! rows tries the previous round's scales, and gathers statistics as it goes. The pass is repeated only if those
//! statistics show that a scale was unsuitable.

use gbm_base::numeric::math::floor_power_of_two;
use gbm_base::{Result, ensure, error};

use super::gradients::{GradientStats, SQUARES_UNIT};
use super::scales::{PassScales, Scales};

const MAX_PASSES: usize = 20;
/// The largest absolute values that one row may have after scaling.
const MAX_LOSS: f64 = (1_u64 << 46) as f64;
pub(super) const MAX_GRADIENT: f64 = (1 << 24) as f64;
pub(super) const MAX_HESSIAN: f64 = (1 << 23) as f64;
/// However many rows there are, scales aim for a mean absolute gradient of at least this.
const MIN_MEAN_GRADIENT: f64 = 1024.0;

/// When a pass also stores the derivatives with more bits, for leaf values.
#[derive(Clone, Copy)]
pub enum HighPrecision {
    Always,
    Never,
    /// Once the gradients' mean square is more than this many times their squared mean absolute value.
    BeyondUnevenness(f64),
}

/// Computes the mean loss of one set of rows in each round, and keeps their scales from one round to the next.
pub struct LossEvaluator {
    rows: usize,
    /// The part of the total loss that does not depend on the scores.
    constant_loss: f64,
    /// The denominator of the mean loss.
    total_weight: f64,
    /// See [`HighPrecision::BeyondUnevenness`].
    max_unevenness: f64,
    /// The scales that the next pass will try.
    next: PassScales,
    /// For each output, the scales of the derivatives that the last pass wrote.
    pub scales: Vec<Scales>,
    /// The weighted mean of the first output's hessians.
    pub mean_hessian: f64,
}

/// The sums over a set of rows that do not depend on the scores.
#[derive(Clone, Copy)]
pub struct FixedTotals {
    /// The weighted sum of the loss's constant terms.
    pub constant_loss: f64,
    pub total_weight: f64,
}

impl LossEvaluator {
    /// `outputs` is zero for rows that need no derivatives, such as the validation set.
    pub fn new(rows: usize, totals: FixedTotals, outputs: usize, high_precision: HighPrecision) -> Self {
        let (high_precision, max_unevenness) = match high_precision {
            HighPrecision::Always => (true, 0.0),
            HighPrecision::Never => (false, f64::INFINITY),
            HighPrecision::BeyondUnevenness(limit) => (false, limit),
        };
        let FixedTotals { constant_loss, total_weight } = totals;
        let scales = vec![Scales { high_precision, ..Scales::ONE }; outputs];
        let next = PassScales { loss: 1.0, outputs: scales.clone() };
        Self { rows, constant_loss, total_weight, max_unevenness, next, scales, mean_hessian: 0.0 }
    }

    /// Returns the mean loss. `run_pass` evaluates all the rows and returns their merged statistics. `shared_loss` is a
    /// part of the total loss that belongs to no single row, as in the Cox loss.
    pub fn evaluate(
        &mut self,
        shared_loss: f64,
        run_pass: impl Fn(&PassScales) -> Result<Vec<GradientStats>>,
    ) -> Result<f64> {
        let not_finite = "the loss or its derivatives are not finite. Rescale the target, the weight or the offset.";
        for _ in 0..MAX_PASSES {
            let all_stats = run_pass(&self.next)?;
            ensure!(all_stats.iter().all(|stats| stats.max_abs().is_finite()), Data, "{not_finite}");
            let (loss, derivatives) = (&all_stats[0], all_stats[1..].as_chunks().0);
            let loss_scale = self.next.loss;
            self.scales.copy_from_slice(&self.next.outputs);
            if self.choose_next_scales(loss, derivatives) {
                let first_output = derivatives.first().zip(self.scales.first());
                let total_hessian =
                    first_output.map_or(0.0, |([_, hessian], scales)| hessian.total as f64 / scales.hessian);
                self.mean_hessian = total_hessian / self.total_weight;
                return Ok((loss.total as f64 / loss_scale + self.constant_loss + shared_loss) / self.total_weight);
            }
        }
        Err(error!(Data, "{not_finite}"))
    }

    /// Sets the next pass's scales, and the last pass's dispersions, from the last pass's statistics. Returns whether
    /// the last pass's scales were all suitable.
    fn choose_next_scales(&mut self, loss: &GradientStats, derivatives: &[[GradientStats; 2]]) -> bool {
        let rows = self.rows as f64;
        // A small table gets as many bits as let the sum of all its rows fit in one packed gradient.
        let target_mean = (MAX_GRADIENT / rows).max(MIN_MEAN_GRADIENT);
        let loss_scale = choose_scale(loss, self.next.loss, MAX_LOSS, f64::INFINITY, rows);
        self.next.loss = loss_scale.best;
        let mut all_suitable = loss_scale.was_suitable;
        for ((used, next), [gradient, hessian]) in self.scales.iter_mut().zip(&mut self.next.outputs).zip(derivatives) {
            let gradient_scale = choose_scale(gradient, used.gradient, MAX_GRADIENT, target_mean, rows);
            let hessian_scale = choose_scale(hessian, used.hessian, MAX_HESSIAN, target_mean / 2.0, rows);
            (next.gradient, next.hessian) = (gradient_scale.best, hessian_scale.best);
            all_suitable &= gradient_scale.was_suitable && hessian_scale.was_suitable;

            used.measure([gradient, hessian], self.rows);
            let sum_of_squares = SQUARES_UNIT * gradient.squares as f64;
            // If a few rows hold much of the total gradient, the other rows are left with too few bits.
            let is_uneven = sum_of_squares * rows > self.max_unevenness * (gradient.total as f64).powi(2);
            if gradient_scale.was_suitable && !used.high_precision && is_uneven {
                next.high_precision = true;
                all_suitable = false;
            }
        }
        all_suitable
    }
}

struct ScaleChoice {
    best: f64,
    /// Whether the scale that was used overflowed nothing, and is within a factor of four of the best.
    was_suitable: bool,
}

/// Chooses a scale for values whose `stats` were gathered at `used_scale`. The best scale brings their mean absolute
/// value near `target_mean`, unless that would take the largest value past half of `limit`.
fn choose_scale(stats: &GradientStats, used_scale: f64, limit: f64, target_mean: f64, rows: f64) -> ScaleChoice {
    let max_abs = stats.max_abs();
    if max_abs == 0.0 {
        return ScaleChoice { best: used_scale, was_suitable: true };
    }
    let max_scale = floor_power_of_two(used_scale * (limit / 2.0 / max_abs));
    if max_abs > limit {
        return ScaleChoice { best: max_scale, was_suitable: false };
    }
    let best = max_scale.min(floor_power_of_two(used_scale * (target_mean * rows / (stats.total as f64).abs())));
    ScaleChoice { best, was_suitable: (best / 4.0..=best * 4.0).contains(&used_scale) }
}
