//! Evaluates a loss on every row and rounds its derivatives to integers, whose sums are exact in any order.

use std::ops::{Add, Range, Sub};

use gbm_base::data::Dataset;
use gbm_base::numeric::math::round;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Merge, pages, tasks};
use serde::{Deserialize, Serialize};

use super::{BLOCK, Objective, Rounding, Terms};

/// A row's word holds its gradient in 26 signed bits, its hessian in 24, and a count of one in 14.
/// Adding words adds all three, so a histogram takes one addition for each row and feature.
pub type PackedGradient = u64;
pub(crate) const HESSIAN_SHIFT: u32 = 14;
pub(crate) const GRADIENT_SHIFT: u32 = 38;

/// The bits after the point in [`Gradients::high_precision`].
pub(crate) const HIGH_PRECISION: f64 = (1 << 22) as f64;
/// The rows of one task. Their losses, each below 2^46, add up within 64 bits.
const TASK_ROWS: usize = 1 << 13;

/// The sums over a set of rows, in units of the scales.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GradientSum<T = f64> {
    pub gradient: T,
    pub hessian: T,
    pub rows: T,
}

impl Merge for GradientSum<i64> {
    fn merge(&mut self, other: Self) {
        *self = *self + other;
    }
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
#[derive(Default)]
pub struct Gradients {
    pub words: Vec<PackedGradient>,
    /// Each row's gradient and hessian with 22 more bits, or empty. Leaf values use them where rounding would show.
    pub high_precision: Vec<[i64; 2]>,
}

/// What a pass learns about a set of scaled values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct GradientStats {
    /// The bits of the largest size. Those of NaN are larger than any.
    pub(super) largest: i64,
    pub(super) total: i128,
    /// The squares, in sixteens.
    pub(super) squares: i128,
}

impl Merge for GradientStats {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        *self = Self {
            largest: self.largest.max(other.largest),
            total: self.total + other.total,
            squares: self.squares + other.squares,
        };
    }
}

/// One evaluation of a loss, on those first rows of a dataset that have scores.
pub struct Pass<'a> {
    pub objective: &'a dyn Objective,
    pub dataset: &'a Dataset,
    pub scores: &'a [&'a [f64]],
    pub rounding: &'a Rounding,
}

impl Pass<'_> {
    /// The memory that [`Self::run`] will add to these gradients.
    pub fn added_bytes(&self, outputs: &[&mut Gradients]) -> usize {
        let missing = outputs.iter().zip(&self.rounding.outputs).map(|(output, scales)| {
            8 * usize::from(output.words.is_empty())
                + 16 * usize::from(scales.high_precision && output.high_precision.is_empty())
        });
        self.scores[0].len() * missing.sum::<usize>()
    }

    /// Writes the derivatives of each output that has scales. It returns the statistics of the loss, then those of
    /// each such output's gradient and hessian.
    pub fn run(&self, outputs: Vec<&mut Gradients>) -> Vec<GradientStats> {
        let rows = self.scores[0].len();
        let mut parts: Vec<Vec<Part>> = (0..rows.div_ceil(TASK_ROWS)).map(|_| Vec::new()).collect();
        for (output, scales) in outputs.into_iter().zip(&self.rounding.outputs) {
            if output.words.is_empty() {
                output.words = pages::zeros(rows);
            }
            if scales.high_precision && output.high_precision.is_empty() {
                output.high_precision = vec![[0; 2]; rows];
            }
            let mut high_precision = output.high_precision.chunks_mut(TASK_ROWS);
            for (parts, words) in parts.iter_mut().zip(output.words.chunks_mut(TASK_ROWS)) {
                let high_precision = high_precision.next().unwrap_or_default();
                parts.push(Part { words, high_precision, scales: [scales.gradient, scales.hessian] });
            }
        }
        let each = tasks::ranges(rows, TASK_ROWS).zip(parts);
        Merge::merge_all(tasks::map(each, 8 * rows, |(rows, mut parts)| self.task(rows, &mut parts)))
            .unwrap_or_default()
    }

    fn task(&self, rows: Range<usize>, parts: &mut [Part]) -> Vec<GradientStats> {
        let mut terms = Terms::new(self.scores.len());
        let mut all_stats = vec![GradientStats::default(); 1 + 2 * parts.len()];
        for first in rows.clone().step_by(BLOCK) {
            let block = first..rows.end.min(first + BLOCK);
            let (at, count) = (first - rows.start, block.len());
            self.objective.derive(&self.dataset.target, block.clone(), self.scores, &mut terms);
            dispatch(
                #[inline(always)]
                |_| {
                    if let Some(weight) = &self.dataset.weight {
                        for values in terms.gradients.iter_mut().chain(&mut terms.hessians).chain([&mut terms.loss]) {
                            values.iter_mut().zip(&weight[block.clone()]).for_each(|(value, weight)| *value *= weight);
                        }
                    }
                    all_stats[0].merge(loss_stats(&terms.loss[..count], self.rounding.loss));
                    for (output, part) in parts.iter_mut().enumerate() {
                        let found = part.round(at, &terms.gradients[output][..count], &terms.hessians[output]);
                        all_stats[1 + 2 * output].merge(found[0]);
                        all_stats[2 + 2 * output].merge(found[1]);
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
