//! Evaluates a loss on every row and rounds its derivatives to integers, whose sums are exact in any order.
//!
//! Each scale is a power of two that follows from the values alone. A pass tries the last round's scales and
//! gathers statistics of the values as it goes; it runs again only if a scale turns out not to suit them.

use std::ops::{Add, Range, Sub};

use rayon::prelude::*;

use crate::Result;
use crate::data::Dataset;
use crate::error::ensure;
use crate::loss::{BLOCK, Objective, Terms};
use crate::numeric::math::{power_of_two_below, round};
use crate::numeric::simd::dispatch;

/// A row's word holds its gradient in 26 signed bits, its hessian in 24, and a count of one in 14.
/// Adding words adds all three, so a histogram takes one addition for each row and feature.
pub(crate) type PackedGradient = u64;
pub(crate) const HESSIAN_SHIFT: u32 = 14;
pub(crate) const GRADIENT_SHIFT: u32 = 38;

/// The bits after the point in [`Gradients::high_precision`].
const HIGH_PRECISION: f64 = (1 << 22) as f64;
/// The rows of one task. Their losses, each below 2^46, add up within 64 bits.
const TASK_ROWS: usize = 1 << 13;

/// The sums over a set of rows, in units of the scales.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GradientSum<T = f64> {
    pub gradient: T,
    pub hessian: T,
    pub rows: T,
}

impl<T: Add<Output = T>> Add for GradientSum<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, b: Self) -> Self {
        Self { gradient: self.gradient + b.gradient, hessian: self.hessian + b.hessian, rows: self.rows + b.rows }
    }
}

impl<T: Sub<Output = T>> Sub for GradientSum<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, b: Self) -> Self {
        Self { gradient: self.gradient - b.gradient, hessian: self.hessian - b.hessian, rows: self.rows - b.rows }
    }
}

impl GradientSum<i64> {
    /// The sums in a word, or in a sum of words whose [`Self::load`] fits.
    #[inline(always)]
    pub fn of(word: PackedGradient) -> Self {
        Self {
            gradient: ((word >> GRADIENT_SHIFT) as i64 ^ 1 << 25) - (1 << 25),
            hessian: (word >> HESSIAN_SHIFT & 0xff_ffff) as i64,
            rows: (word & 0x3fff) as i64,
        }
    }

    /// The most that any of these words can add up to, field by field.
    #[inline(always)]
    pub fn load(words: &[PackedGradient]) -> Self {
        let (mut gradient, mut hessian) = (0, 0);
        for &word in words {
            gradient += i64::from(((word >> 32) as i32 >> (GRADIENT_SHIFT - 32)).unsigned_abs());
            hessian += Self::of(word).hessian;
        }
        Self { gradient, hessian, rows: words.len() as i64 }
    }

    /// Whether sums of this size fit in one word.
    pub fn fits(self) -> bool {
        self.gradient < 1 << 25 && self.hessian < 1 << 24 && self.rows < 1 << 14
    }
}

/// A word's gradient and hessian as floats. Each field is put under an exponent and that is taken away again,
/// which needs no conversion instruction and so vectorises everywhere.
#[inline(always)]
pub(crate) fn unpack(word: PackedGradient) -> (f64, f64) {
    const UNITS: f64 = (1_u64 << 52) as f64;
    const SHIFTED: f64 = (1_u64 << (52 - HESSIAN_SHIFT)) as f64;
    const SIGN: u64 = 1 << 25;
    let gradient = f64::from_bits(word >> GRADIENT_SHIFT ^ (UNITS.to_bits() | SIGN)) - (UNITS + SIGN as f64);
    (gradient, f64::from_bits(word & 0xff_ffff << HESSIAN_SHIFT | SHIFTED.to_bits()) - SHIFTED)
}

/// The derivatives of one output.
pub(crate) struct Gradients {
    pub words: Vec<PackedGradient>,
    /// Each row's gradient and hessian with 22 more bits, or empty. Leaf values use them where rounding would show.
    high_precision: Vec<[i64; 2]>,
    pub gradient_scale: f64,
    pub hessian_scale: f64,
    /// The sum of squared gradients over the sum of hessians, in units of the scales: what a split gains by chance.
    pub dispersion: f64,
    next_scales: [f64; 2],
}

impl Gradients {
    /// `always_high_precision` asks for [`Self::precise_sums`] on every round.
    pub fn new(rows: usize, always_high_precision: bool) -> Self {
        let high_precision = vec![[0; 2]; if always_high_precision { rows } else { 0 }];
        let words = crate::numeric::pages::zeros(rows);
        Self { words, high_precision, gradient_scale: 1.0, hessian_scale: 1.0, dispersion: 0.0, next_scales: [1.0; 2] }
    }

    pub fn is_high_precision(&self) -> bool {
        !self.high_precision.is_empty()
    }

    /// The gradient and hessian of some rows, more exactly than a histogram has them, if that was kept.
    pub fn precise_sums(&self, rows: impl Iterator<Item = usize>) -> Option<(f64, f64)> {
        let add = |(g, h): (i128, i128), row: usize| {
            (g + i128::from(self.high_precision[row][0]), h + i128::from(self.high_precision[row][1]))
        };
        let (gradient, hessian) = self.is_high_precision().then(|| rows.fold((0, 0), add))?;
        Some((gradient as f64 / HIGH_PRECISION, hessian as f64 / HIGH_PRECISION))
    }
}

/// What a pass learns about a set of scaled values.
#[derive(Clone, Copy, Default)]
struct GradientStats {
    /// The bits of the largest size. Those of NaN are larger than any.
    largest: i64,
    total: i128,
    /// The squares, in sixteens.
    squares: i128,
}

impl GradientStats {
    fn merge(&mut self, other: &Self) {
        *self = Self {
            largest: self.largest.max(other.largest),
            total: self.total + other.total,
            squares: self.squares + other.squares,
        };
    }

    /// The best scale, and whether the one that was used is near enough. At the best, the mean size is about
    /// `mean`, unless that would take the largest near `limit`.
    fn judge(&self, scale: f64, limit: f64, mean: f64, rows: usize) -> (f64, bool) {
        let largest = f64::from_bits(self.largest as u64);
        if largest == 0.0 {
            return (scale, true);
        }
        let widest = power_of_two_below(scale * (limit / 2.0 / largest));
        if largest > limit {
            return (widest, false);
        }
        let best = widest.min(power_of_two_below(scale * (mean * rows as f64 / (self.total as f64).abs())));
        (best, (best / 4.0..=best * 4.0).contains(&scale))
    }
}

/// Finds a dataset's mean loss, and on request its derivatives, round after round.
pub(crate) struct LossEvaluator<'a> {
    pub objective: Box<dyn Objective + 'a>,
    dataset: &'a Dataset,
    constant: f64,
    total_weight: f64,
    loss_scale: f64,
}

impl<'a> LossEvaluator<'a> {
    pub fn new(objective: Box<dyn Objective + 'a>, dataset: &'a Dataset) -> Self {
        Self {
            constant: objective.constant(),
            objective,
            dataset,
            total_weight: dataset.total_weight(),
            loss_scale: 1.0,
        }
    }

    /// The mean loss at these scores. `outputs` is empty, or receives the derivatives of each output.
    pub fn evaluate(&mut self, scores: &[Vec<f64>], outputs: &mut [Gradients]) -> Result<f64> {
        let rows = self.dataset.len();
        // A small table gets all the bits that let its sums still fit in one word.
        let mean = (f64::from(1 << 24) / rows as f64).max(1024.0);
        self.objective.prepare(scores);
        for attempt in 0.. {
            outputs.iter_mut().for_each(|output| [output.gradient_scale, output.hessian_scale] = output.next_scales);
            let (all_stats, used) = (self.pass(scores, outputs), self.loss_scale);
            ensure!(
                attempt < 20 && all_stats.iter().all(|stats| f64::from_bits(stats.largest as u64).is_finite()),
                Data,
                "the loss or its derivatives are not finite. Rescale the target, the weight or the offset."
            );
            let mut suited;
            (self.loss_scale, suited) = all_stats[0].judge(used, (1_u64 << 46) as f64, f64::INFINITY, rows);
            for (output, [gradient, hessian]) in outputs.iter_mut().zip(all_stats[1..].as_chunks().0) {
                let first = gradient.judge(output.gradient_scale, f64::from(1 << 24), mean, rows);
                let second = hessian.judge(output.hessian_scale, f64::from(1 << 23), mean / 2.0, rows);
                output.next_scales = [first.0, second.0];
                output.dispersion = 16.0 * gradient.squares as f64 / (hessian.total as f64).max(1.0);
                suited &= first.1 && second.1;
                // Where a few rows hold much of the total, the others are left with too few bits.
                if first.1
                    && output.high_precision.is_empty()
                    && gradient.squares as f64 * 16.0 * rows as f64 > 100.0 * (gradient.total as f64).powi(2)
                {
                    (output.high_precision, suited) = (vec![[0; 2]; rows], false);
                }
            }
            if suited {
                return Ok((all_stats[0].total as f64 / used + self.constant) / self.total_weight);
            }
        }
        unreachable!("the attempts are bounded above")
    }

    /// Returns the statistics of the loss, then those of each output's gradient and hessian.
    fn pass(&self, scores: &[Vec<f64>], outputs: &mut [Gradients]) -> Vec<GradientStats> {
        let rows = self.dataset.len();
        let mut tasks: Vec<Vec<Part>> = (0..rows.div_ceil(TASK_ROWS)).map(|_| Vec::new()).collect();
        for output in outputs {
            let mut high_precision = output.high_precision.chunks_mut(TASK_ROWS);
            for (task, words) in tasks.iter_mut().zip(output.words.chunks_mut(TASK_ROWS)) {
                task.push(Part {
                    words,
                    high_precision: high_precision.next().unwrap_or_default(),
                    scales: output.next_scales,
                });
            }
        }
        let run = |(index, mut parts): (usize, Vec<Part>)| {
            self.task(index * TASK_ROWS..rows.min((index + 1) * TASK_ROWS), scores, &mut parts)
        };
        let merge = |mut all: Vec<GradientStats>, more: Vec<GradientStats>| {
            all.iter_mut().zip(&more).for_each(|(all, more)| all.merge(more));
            all
        };
        tasks.into_par_iter().enumerate().map(run).reduce_with(merge).unwrap_or_default()
    }

    fn task(&self, rows: Range<usize>, scores: &[Vec<f64>], parts: &mut [Part]) -> Vec<GradientStats> {
        let (mut terms, mut all_stats) =
            (Terms::new(scores.len()), vec![GradientStats::default(); 1 + 2 * parts.len()]);
        for first in rows.clone().step_by(BLOCK) {
            let block = first..rows.end.min(first + BLOCK);
            let (at, count) = (first - rows.start, block.len());
            self.objective.derive(block.clone(), scores, &mut terms);
            dispatch(
                #[inline(always)]
                |_| {
                    if let Some(weight) = &self.dataset.weight {
                        for values in terms.gradients.iter_mut().chain(&mut terms.hessians).chain([&mut terms.loss]) {
                            values.iter_mut().zip(&weight[block.clone()]).for_each(|(value, weight)| *value *= weight);
                        }
                    }
                    all_stats[0].merge(&loss_stats(&terms.loss[..count], self.loss_scale));
                    for (output, part) in parts.iter_mut().enumerate() {
                        let found = part.round(at, &terms.gradients[output][..count], &terms.hessians[output]);
                        all_stats[1 + 2 * output].merge(&found[0]);
                        all_stats[2 + 2 * output].merge(&found[1]);
                    }
                },
            );
        }
        all_stats
    }
}

/// One task's share of one output.
struct Part<'a> {
    words: &'a mut [PackedGradient],
    high_precision: &'a mut [[i64; 2]],
    scales: [f64; 2],
}

#[inline(always)]
fn size_bits(value: f64) -> i64 {
    value.abs().to_bits() as i64
}

#[inline(always)]
fn loss_stats(losses: &[f64], scale: f64) -> GradientStats {
    let (mut largest, mut total) = (0, 0_i64);
    for loss in losses {
        largest = largest.max(size_bits(loss * scale));
        total = total.wrapping_add(round(loss * scale));
    }
    GradientStats { largest, total: total.into(), squares: 0 }
}

impl Part<'_> {
    /// Sums may wrap under a scale that is too wide, but the largest value then shows that it is.
    #[inline(always)]
    fn round(&mut self, at: usize, gradients: &[f64], hessians: &[f64]) -> [GradientStats; 2] {
        let [gradient_scale, hessian_scale] = self.scales;
        let (mut largest, mut totals, mut squares) = ([0; 2], [0_i64; 2], 0_i64);
        for ((word, gradient), hessian) in self.words[at..].iter_mut().zip(gradients).zip(hessians) {
            let (gradient, hessian) = (gradient * gradient_scale, hessian * hessian_scale);
            // A positive hessian never rounds to zero.
            let floor = if hessian > 0.0 { 1.0 } else { 0.0 };
            let units = round(if hessian > floor { hessian } else { floor });
            *word = (round(gradient) as u64) << GRADIENT_SHIFT | (units as u64) << HESSIAN_SHIFT | 1;
            largest = [largest[0].max(size_bits(gradient)), largest[1].max(size_bits(hessian))];
            totals = [totals[0].wrapping_add(round(gradient.abs())), totals[1].wrapping_add(units)];
            squares = squares.wrapping_add(round(gradient * gradient / 16.0));
        }
        for ((high_precision, gradient), hessian) in
            self.high_precision.iter_mut().skip(at).zip(gradients).zip(hessians)
        {
            *high_precision = [
                round(gradient * gradient_scale * HIGH_PRECISION),
                round(hessian.max(0.0) * hessian_scale * HIGH_PRECISION),
            ];
        }
        [0, 1].map(|i| GradientStats { largest: largest[i], total: totals[i].into(), squares: squares.into() })
    }
}
