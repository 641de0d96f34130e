//! Projects the gradients of several outputs on a random direction, so that one tree can be grown for them all.

use gbm_base::numeric::math::{floor_power_of_two, mix};
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Merge, tasks};
use serde::{Deserialize, Serialize};

use super::evaluator::{MAX_GRADIENT, MAX_HESSIAN};
use super::gradients::{GradientStats, Gradients, OutputSlice, PackedGradient, TASK_ROWS, unpack};
use super::objective::BLOCK_ROWS;
use super::scales::Scales;

/// The weights are spread evenly from -1 to 1.
const MEAN_SQUARED_WEIGHT: f64 = 1.0 / 3.0;

/// A weighted sum of the outputs' gradients. Its hessian is the sum of theirs, times the mean square of the weights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Projection {
    /// For each output, the factors on its rounded gradient and hessian.
    factors: Vec<[f64; 2]>,
    /// The scales at which the sums are rounded. Their sizes are not known yet.
    pub scales: Scales,
}

impl Projection {
    /// Draws a direction, given the scales of each output. Its weights are evenly spaced, and in a random order.
    pub fn draw(output_scales: &[Scales], seed: u64) -> Self {
        let mut order: Vec<usize> = (0..output_scales.len()).collect();
        order.sort_by_key(|&output| mix(seed.wrapping_add(output as u64)));
        let factors = order.iter().zip(output_scales).map(|(&position, scales)| {
            let weight = 2.0 * position as f64 / (order.len() - 1) as f64 - 1.0;
            [weight / scales.gradient, MEAN_SQUARED_WEIGHT / scales.hessian]
        });
        let factors: Vec<[f64; 2]> = factors.collect();
        // No row's sum can be larger than the sum of each output's largest value, which may have been rounded up.
        let [gradient, hessian] = [(0, MAX_GRADIENT), (1, MAX_HESSIAN)].map(|(index, limit)| {
            let terms = factors.iter().zip(output_scales);
            let largest: f64 =
                terms.map(|(factors, scales)| factors[index].abs() * (scales.sizes[index].max + 1.0)).sum();
            floor_power_of_two(limit / largest)
        });
        Self { factors, scales: Scales { gradient, hessian, ..Scales::ONE } }
    }

    /// Writes each row's projection of `outputs`. Returns the statistics of its gradients, and then of its hessians.
    pub fn apply(&self, outputs: &[&[PackedGradient]], projected: &mut Gradients) -> Vec<GradientStats> {
        let rows = outputs[0].len();
        projected.packed.resize(rows, 0);
        let work = projected.packed.chunks_mut(TASK_ROWS).enumerate();
        let task_stats = tasks::map(work, rows * outputs.len(), |(task, packed)| {
            let (task_rows, mut stats) = (packed.len(), vec![GradientStats::default(); 2]);
            let (gradient_scale, hessian_scale) = (self.scales.gradient, self.scales.hessian);
            let mut slice = OutputSlice { packed, high_precision: &mut [], gradient_scale, hessian_scale };
            dispatch(
                #[inline(always)]
                |_| {
                    for block in tasks::ranges(task_rows, BLOCK_ROWS) {
                        let (mut gradients, mut hessians) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
                        for (output, [gradient_factor, hessian_factor]) in outputs.iter().zip(&self.factors) {
                            for (row, &packed) in (0..BLOCK_ROWS).zip(&output[task * TASK_ROWS..][block.clone()]) {
                                let (gradient, hessian) = unpack(packed);
                                gradients[row] += gradient_factor * gradient;
                                hessians[row] += hessian_factor * hessian;
                            }
                        }
                        let block_stats = slice.write_rounded(block.start, &gradients[..block.len()], &hessians);
                        stats.iter_mut().zip(block_stats).for_each(|(stats, block_stats)| stats.merge(block_stats));
                    }
                },
            );
            stats
        });
        Merge::merge_all(task_stats).unwrap_or_else(|| vec![GradientStats::default(); 2])
    }
}
