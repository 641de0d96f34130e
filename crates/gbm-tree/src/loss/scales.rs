//! Chooses the scales at which a loss and its derivatives are rounded to integers.
//!
//! Each scale is a power of two that follows from the values alone. A pass tries the last round's scales and
//! gathers statistics of the values as it goes; it runs again only if a scale turns out not to suit them.

use gbm_base::numeric::math::power_of_two_below;
use gbm_base::{Result, ensure, error};
use serde::{Deserialize, Serialize};

use super::gradients::GradientStats;

/// What the derivatives of one output are multiplied by.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scales {
    pub gradient: f64,
    pub hessian: f64,
    /// Whether they are also kept with more bits.
    pub high_precision: bool,
    /// The sum of squared gradients over the sum of hessians, in units of the scales: what a split gains by chance.
    pub dispersion: f64,
}

impl Scales {
    /// Those that change nothing.
    pub const ONE: Self = Self { gradient: 1.0, hessian: 1.0, high_precision: false, dispersion: 0.0 };

    /// A gain in units of the scales, as a change in the loss.
    pub fn true_gain(&self, gain: f64) -> f64 {
        gain / self.gradient * self.hessian / self.gradient
    }
}

/// The scales of one pass. With no outputs, it only measures the loss.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rounding {
    pub loss: f64,
    pub outputs: Vec<Scales>,
}

/// Finds the mean loss of a set of rows round after round, and has their derivatives rounded.
pub struct LossEvaluator {
    rows: usize,
    /// The part of the total loss that no score changes, and what the total is divided by.
    constant: f64,
    weight: f64,
    next: Rounding,
    /// The scales of the derivatives as they are now.
    pub scales: Vec<Scales>,
    /// The weighted mean of the first output's hessians.
    pub mean_hessian: f64,
}

impl LossEvaluator {
    /// `outputs` is zero for rows that need no derivatives.
    pub fn new(rows: usize, [constant, weight]: [f64; 2], outputs: usize, high_precision: bool) -> Self {
        let scales = vec![Scales { high_precision, ..Scales::ONE }; outputs];
        Self {
            rows,
            constant,
            weight,
            next: Rounding { loss: 1.0, outputs: scales.clone() },
            scales,
            mean_hessian: 0.0,
        }
    }

    /// The mean loss. `pass` evaluates all the rows, and gives their merged statistics. `shared` is a part of the total
    /// that belongs to no one row.
    pub fn evaluate(&mut self, shared: f64, pass: impl Fn(&Rounding) -> Result<Vec<GradientStats>>) -> Result<f64> {
        let not_finite = "the loss or its derivatives are not finite. Rescale the target, the weight or the offset.";
        let rows = self.rows as f64;
        // A small table gets all the bits that let its sums still fit in one word.
        let mean = (f64::from(1 << 24) / rows).max(1024.0);
        for _ in 0..20 {
            let (all_stats, loss_scale) = (pass(&self.next)?, self.next.loss);
            ensure!(all_stats.iter().all(|stats| stats.largest().is_finite()), Data, "{not_finite}");
            self.scales.copy_from_slice(&self.next.outputs);
            let mut suited;
            (self.next.loss, suited) = all_stats[0].judge(loss_scale, (1_u64 << 46) as f64, f64::INFINITY, rows);
            let outputs = self.scales.iter_mut().zip(&mut self.next.outputs);
            for ((used, next), [gradient, hessian]) in outputs.zip(all_stats[1..].as_chunks().0) {
                let first = gradient.judge(used.gradient, f64::from(1 << 24), mean, rows);
                let second = hessian.judge(used.hessian, f64::from(1 << 23), mean / 2.0, rows);
                (next.gradient, next.hessian) = (first.0, second.0);
                used.dispersion = 16.0 * gradient.squares as f64 / (hessian.total as f64).max(1.0);
                suited &= first.1 && second.1;
                // Where a few rows hold much of the total, the others are left with too few bits.
                let is_uneven = gradient.squares as f64 * 16.0 * rows > 100.0 * (gradient.total as f64).powi(2);
                if first.1 && !used.high_precision && is_uneven {
                    (next.high_precision, suited) = (true, false);
                }
            }
            if suited {
                let hessian = self.scales.first().map_or(0.0, |scales| all_stats[2].total as f64 / scales.hessian);
                self.mean_hessian = hessian / self.weight;
                return Ok((all_stats[0].total as f64 / loss_scale + self.constant + shared) / self.weight);
            }
        }
        Err(error!(Data, "{not_finite}"))
    }
}

impl GradientStats {
    fn largest(&self) -> f64 {
        f64::from_bits(self.largest as u64)
    }

    /// The best scale, and whether the one that was used is near enough. At the best, the mean size is about
    /// `mean`, unless that would take the largest near `limit`.
    fn judge(&self, scale: f64, limit: f64, mean: f64, rows: f64) -> (f64, bool) {
        let largest = self.largest();
        if largest == 0.0 {
            return (scale, true);
        }
        let widest = power_of_two_below(scale * (limit / 2.0 / largest));
        if largest > limit {
            return (widest, false);
        }
        let best = widest.min(power_of_two_below(scale * (mean * rows / (self.total as f64).abs())));
        (best, (best / 4.0..=best * 4.0).contains(&scale))
    }
}
