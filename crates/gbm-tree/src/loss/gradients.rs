//! Evaluates a loss on every row, applies the weights, and rounds the derivatives to integers.
//!
//! Sums of integers are exact, so they do not depend on the order of the rows, the threads or the shards.

use std::ops::{Add, Range, Sub};

use gbm_base::data::RowMetadata;
use gbm_base::numeric::math::round_to_i64;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Merge, huge_pages, tasks};
use serde::{Deserialize, Serialize};

use super::objective::{BLOCK_ROWS, LossBlock, Objective};
use super::scales::{PassScales, Scales, Sizes};

/// A row's rounded derivatives in one integer. From the top bit down, it holds the gradient in 26 signed bits, the
/// hessian in 24 bits, and a row count of one in 14 bits.
///
/// Adding two packed gradients adds all three fields, so a histogram needs one addition for each row and feature.
pub type PackedGradient = u64;
pub(crate) const HESSIAN_SHIFT: u32 = 14;
pub(crate) const GRADIENT_SHIFT: u32 = 38;

/// The extra scale of [`Gradients::high_precision`], which keeps 22 bits after the binary point.
pub(crate) const HIGH_PRECISION: f64 = (1 << 22) as f64;
/// [`GradientStats::squares`] counts in units of this, so that a block's sum of squares is far from overflowing.
pub(super) const SQUARES_UNIT: f64 = 16.0;
/// The number of rows in one task. Their scaled losses, each below 2^46, add up within 64 bits.
pub(super) const TASK_ROWS: usize = 1 << 13;

/// The total gradient and hessian of a set of rows, in scaled units, and the number of those rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GradientSum<T = f64> {
    pub gradient: T,
    pub hessian: T,
    pub rows: T,
}

impl Merge for GradientSum<i64> {
    #[inline]
    fn merge(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Add<Output = T>> Add for GradientSum<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            gradient: self.gradient + other.gradient,
            hessian: self.hessian + other.hessian,
            rows: self.rows + other.rows,
        }
    }
}

impl<T: Sub<Output = T>> Sub for GradientSum<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            gradient: self.gradient - other.gradient,
            hessian: self.hessian - other.hessian,
            rows: self.rows - other.rows,
        }
    }
}

impl GradientSum<i64> {
    /// Unpacks one packed gradient, or a sum of them whose `Self::bound` passes `Self::fits_packed`.
    #[inline(always)]
    pub fn from_packed(packed: PackedGradient) -> Self {
        Self {
            gradient: ((packed >> GRADIENT_SHIFT) as i64 ^ 1 << 25) - (1 << 25),
            hessian: (packed >> HESSIAN_SHIFT & 0xff_ffff) as i64,
            rows: (packed & 0x3fff) as i64,
        }
    }

    #[inline]
    pub(crate) fn to_floats(self) -> GradientSum {
        GradientSum { gradient: self.gradient as f64, hessian: self.hessian as f64, rows: self.rows as f64 }
    }

    /// Returns an upper bound, field by field, on the absolute sum of any subset of these rows.
    #[inline(always)]
    pub(crate) fn bound(packed_gradients: &[PackedGradient]) -> Self {
        let (mut gradient, mut hessian) = (0, 0);
        for &packed in packed_gradients {
            gradient += i64::from(((packed >> 32) as i32 >> (GRADIENT_SHIFT - 32)).unsigned_abs());
            hessian += Self::from_packed(packed).hessian;
        }
        Self { gradient, hessian, rows: packed_gradients.len() as i64 }
    }

    /// Returns whether sums of this size fit in the fields of one [`PackedGradient`].
    pub(crate) fn fits_packed(self) -> bool {
        self.gradient < 1 << 25 && self.hessian < 1 << 24 && self.rows < 1 << 14
    }
}

/// Halves a range of `gradients` until the sums of each piece are sure to fit in a packed gradient. Calls `visit` on
/// the pieces in order, each with the bound on its sums.
pub(crate) fn halve_until_fits(
    gradients: &[PackedGradient],
    range: Range<usize>,
    visit: &mut impl FnMut(Range<usize>, GradientSum<i64>),
) {
    let piece = &gradients[range.clone()];
    let bound = dispatch(
        #[inline(always)]
        |_| GradientSum::bound(piece),
    );
    if bound.fits_packed() {
        return visit(range, bound);
    }
    let middle = range.start.midpoint(range.end);
    halve_until_fits(gradients, range.start..middle, visit);
    halve_until_fits(gradients, middle..range.end, visit);
}

/// Returns the packed gradient and hessian as floats. Each field is placed in the mantissa of a large power of two,
/// which is then subtracted. That needs no conversion instruction, so it vectorises on every processor.
#[inline(always)]
pub(crate) fn unpack(packed: PackedGradient) -> (f64, f64) {
    const UNITS: f64 = (1_u64 << 52) as f64;
    const SHIFTED: f64 = (1_u64 << (52 - HESSIAN_SHIFT)) as f64;
    const SIGN: u64 = 1 << 25;
    let gradient = f64::from_bits(packed >> GRADIENT_SHIFT ^ (UNITS.to_bits() | SIGN)) - (UNITS + SIGN as f64);
    (gradient, f64::from_bits(packed & 0xff_ffff << HESSIAN_SHIFT | SHIFTED.to_bits()) - SHIFTED)
}

/// The rounded derivatives of one output, for each row.
#[derive(Default)]
pub struct Gradients {
    pub packed: Vec<PackedGradient>,
    /// Each row's `[gradient, hessian]` with 22 more bits, for leaf values. Empty unless the scales ask for it.
    pub high_precision: Vec<[i64; 2]>,
}

/// Statistics of scaled losses, gradients or hessians, from which the next scales are chosen.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct GradientStats {
    /// The bits of the largest absolute value. The bits of NaN compare as larger than those of any number.
    max_abs_bits: i64,
    /// The sum of the rounded values. For gradients, it is the sum of their absolute values.
    pub(super) total: i128,
    /// The sum of the squared gradients, divided by [`SQUARES_UNIT`].
    pub(super) squares: i128,
}

impl GradientStats {
    pub(super) fn max_abs(&self) -> f64 {
        f64::from_bits(self.max_abs_bits as u64)
    }
}

impl Scales {
    /// Sets the dispersion and the sizes, from the statistics of `rows` gradients and hessians at these scales.
    pub fn measure(&mut self, [gradient, hessian]: [&GradientStats; 2], rows: usize) {
        self.dispersion = SQUARES_UNIT * gradient.squares as f64 / (hessian.total as f64).max(1.0);
        self.sizes =
            [gradient, hessian].map(|stats| Sizes { mean: stats.total as f64 / rows as f64, max: stats.max_abs() });
    }
}

impl Merge for GradientStats {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        *self = Self {
            max_abs_bits: self.max_abs_bits.max(other.max_abs_bits),
            total: self.total + other.total,
            squares: self.squares + other.squares,
        };
    }
}

/// One evaluation of a loss. `scores` may be shorter than the dataset, and then only the first rows are evaluated.
pub struct GradientPass<'a> {
    pub objective: &'a dyn Objective,
    pub metadata: &'a RowMetadata,
    pub scores: &'a [&'a [f64]],
    pub rounding: &'a PassScales,
}

impl GradientPass<'_> {
    /// Returns the number of bytes that [`Self::run`] will allocate in these outputs.
    pub fn added_bytes(&self, outputs: &[&mut Gradients]) -> usize {
        let row_bytes = outputs.iter().zip(&self.rounding.outputs).map(|(output, scales)| {
            size_of::<PackedGradient>() * usize::from(output.packed.is_empty())
                + size_of::<[i64; 2]>() * usize::from(scales.high_precision && output.high_precision.is_empty())
        });
        self.scores[0].len() * row_bytes.sum::<usize>()
    }

    /// Writes the derivatives of each output that has scales. Returns the statistics of the loss, followed by those of
    /// each such output's gradient and hessian.
    pub fn run(&self, outputs: Vec<&mut Gradients>) -> Vec<GradientStats> {
        let rows = self.scores[0].len();
        let mut slices: Vec<Vec<OutputSlice>> = (0..rows.div_ceil(TASK_ROWS)).map(|_| Vec::new()).collect();
        for (output, scales) in outputs.into_iter().zip(&self.rounding.outputs) {
            if output.packed.is_empty() {
                output.packed = huge_pages::zeros(rows);
            }
            if scales.high_precision && output.high_precision.is_empty() {
                output.high_precision = vec![[0; 2]; rows];
            }
            let mut high_precision = output.high_precision.chunks_mut(TASK_ROWS);
            for (slices, packed) in slices.iter_mut().zip(output.packed.chunks_mut(TASK_ROWS)) {
                let high_precision = high_precision.next().unwrap_or_default();
                slices.push(OutputSlice {
                    packed,
                    high_precision,
                    gradient_scale: scales.gradient,
                    hessian_scale: scales.hessian,
                });
            }
        }
        let work = tasks::ranges(rows, TASK_ROWS).zip(slices);
        let task_stats = tasks::map(work, 8 * rows, |(rows, mut slices)| self.run_task(rows, &mut slices));
        Merge::merge_all(task_stats).unwrap_or_default()
    }

    fn run_task(&self, rows: Range<usize>, slices: &mut [OutputSlice]) -> Vec<GradientStats> {
        let mut values = LossBlock::new(self.scores.len());
        let mut all_stats = vec![GradientStats::default(); 1 + 2 * slices.len()];
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let block = first..rows.end.min(first + BLOCK_ROWS);
            let (offset, count) = (first - rows.start, block.len());
            self.objective.evaluate_block(&self.metadata.target, block.clone(), self.scores, &mut values);
            dispatch(
                #[inline(always)]
                |_| {
                    if let Some(weight) = &self.metadata.weight {
                        let derivatives = values.gradients.iter_mut().chain(&mut values.hessians);
                        for column in derivatives.chain([&mut values.loss]) {
                            column.iter_mut().zip(&weight[block.clone()]).for_each(|(value, weight)| *value *= weight);
                        }
                    }
                    all_stats[0].merge(loss_stats(&values.loss[..count], self.rounding.loss));
                    for (output, slice) in slices.iter_mut().enumerate() {
                        let [gradient_stats, hessian_stats] =
                            slice.write_rounded(offset, &values.gradients[output][..count], &values.hessians[output]);
                        all_stats[1 + 2 * output].merge(gradient_stats);
                        all_stats[2 + 2 * output].merge(hessian_stats);
                    }
                },
            );
        }
        all_stats
    }
}

/// The rows of one output's [`Gradients`] that one task writes.
pub(super) struct OutputSlice<'a> {
    pub packed: &'a mut [PackedGradient],
    pub high_precision: &'a mut [[i64; 2]],
    pub gradient_scale: f64,
    pub hessian_scale: f64,
}

/// Returns the bits of the absolute value, which sort as the absolute values do.
#[inline(always)]
fn abs_bits(value: f64) -> i64 {
    value.abs().to_bits() as i64
}

#[inline(always)]
fn loss_stats(losses: &[f64], scale: f64) -> GradientStats {
    let (mut max_abs_bits, mut total) = (0, 0_i64);
    for loss in losses {
        max_abs_bits = max_abs_bits.max(abs_bits(loss * scale));
        total = total.wrapping_add(round_to_i64(loss * scale));
    }
    GradientStats { max_abs_bits, total: total.into(), squares: 0 }
}

impl OutputSlice<'_> {
    /// Scales, rounds and stores a block's derivatives from `offset` on. Returns the statistics of the gradients and of
    /// the hessians. If a scale is too large the sums may wrap, but the largest absolute value then reveals that.
    #[inline(always)]
    pub fn write_rounded(&mut self, offset: usize, gradients: &[f64], hessians: &[f64]) -> [GradientStats; 2] {
        let (gradient_scale, hessian_scale) = (self.gradient_scale, self.hessian_scale);
        // Each pair is for the gradient and then the hessian.
        let (mut max_abs_bits, mut totals, mut squares) = ([0; 2], [0_i64; 2], 0_i64);
        for ((packed, gradient), hessian) in self.packed[offset..].iter_mut().zip(gradients).zip(hessians) {
            let (gradient, hessian) = (gradient * gradient_scale, hessian * hessian_scale);
            // A positive hessian never rounds to zero.
            let floor = if hessian > 0.0 { 1.0 } else { 0.0 };
            let rounded_hessian = round_to_i64(if hessian > floor { hessian } else { floor });
            *packed = (round_to_i64(gradient) as u64) << GRADIENT_SHIFT | (rounded_hessian as u64) << HESSIAN_SHIFT | 1;
            max_abs_bits = [max_abs_bits[0].max(abs_bits(gradient)), max_abs_bits[1].max(abs_bits(hessian))];
            totals = [totals[0].wrapping_add(round_to_i64(gradient.abs())), totals[1].wrapping_add(rounded_hessian)];
            squares = squares.wrapping_add(round_to_i64(gradient * gradient / SQUARES_UNIT));
        }
        for ((high_precision, gradient), hessian) in
            self.high_precision.iter_mut().skip(offset).zip(gradients).zip(hessians)
        {
            *high_precision = [
                round_to_i64(gradient * gradient_scale * HIGH_PRECISION),
                round_to_i64(hessian.max(0.0) * hessian_scale * HIGH_PRECISION),
            ];
        }
        [0, 1].map(|i| GradientStats {
            max_abs_bits: max_abs_bits[i],
            total: totals[i].into(),
            squares: squares.into(),
        })
    }
}
