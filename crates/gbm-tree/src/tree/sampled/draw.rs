//! Draws a sample of the rows, and rounds their gradients and hessians to a byte each.
//!
//! A row's chance of being drawn grows with its gradient and its hessian, and a drawn row is weighted by the inverse
//! of its chance. Rounding is random too. So every sum over the sample is right on average. All the randomness comes
//! from the rows' keys, so the sample does not depend on the order of the rows.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{Merge, tasks};
use serde::{Deserialize, Serialize};

use super::kernels::{ByteTest, Kernels, Packer};
use super::sample::{CHUNK_ROWS, FIRST_COLUMN_PLANE, GRADIENT_BIAS, Sample, grow_to, mark_first_rows};
use crate::loss::Scales;
use crate::loss::gradients::{GradientSum, PackedGradient};

/// Of the rows' total chance of being drawn, this fraction follows their gradients, and the rest their hessians.
const GRADIENT_SHARE: f64 = 2.0 / 3.0;
/// The largest gradient and hessian before rounding. They are not whole numbers, so that even equal values are rounded
/// at random. That noise lets a tree split a balanced design such as XOR, in which no first split gains anything.
const MAX_GRADIENT: f64 = 126.5;
const MAX_HESSIAN: f64 = 254.0;
/// A thread draws from at least this many rows.
const MIN_TASK_ROWS: usize = 1 << 16;
/// Rows are rounded in blocks of this many.
const BLOCK_ROWS: usize = 256;

/// How to draw one tree's sample.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SampleSpec {
    seed: u32,
    /// A row's chance is this, plus the next two factors times its absolute gradient and its hessian, and at most 1.
    min_chance: f32,
    chance_per_gradient: f32,
    chance_per_hessian: f32,
    /// The option `row_sample`. It lowers every row's chance, but does not raise its weight.
    row_sample: f32,
    /// The factors that take the weighted gradient and hessian to the range of a byte.
    gradient_factor: f32,
    hessian_factor: f32,
}

/// The training rows of a shard.
pub struct SourceRows<'a> {
    /// Each column's bins or ranks. The columns and the keys may have more rows than the gradients.
    pub columns: &'a [&'a [u8]],
    pub keys: &'a [u64],
    pub gradients: &'a [PackedGradient],
}

impl SampleSpec {
    /// Plans a sample that has at most `fraction` of the rows on average, before `row_sample` thins it.
    /// Also returns the scales of its bytes.
    pub fn plan(scales: &Scales, fraction: f64, row_sample: f64, seed: u64) -> (Self, Scales) {
        let [gradients, hessians] = scales.sizes;
        let draws_all = fraction >= 1.0;
        let chance_per = |share: f64, mean: f64| if draws_all || mean == 0.0 { 0.0 } else { share * fraction / mean };
        let chance_per_gradient = chance_per(GRADIENT_SHARE, gradients.mean);
        let chance_per_hessian = chance_per(1.0 - GRADIENT_SHARE, hessians.mean);
        // A row that is sure to be drawn keeps its values. Any other row's weighted value is at most `1 / chance_per`.
        let max_weighted = |max: f64, chance_per: f64| max.max(if chance_per > 0.0 { 1.0 / chance_per } else { 1.0 });
        let gradient_factor = MAX_GRADIENT / max_weighted(gradients.max, chance_per_gradient);
        let hessian_factor = MAX_HESSIAN / max_weighted(hessians.max, chance_per_hessian);
        let spec = Self {
            seed: seed as u32,
            min_chance: if draws_all { 1.0 } else { f32::EPSILON },
            chance_per_gradient: chance_per_gradient as f32,
            chance_per_hessian: chance_per_hessian as f32,
            row_sample: row_sample as f32,
            gradient_factor: gradient_factor as f32,
            hessian_factor: hessian_factor as f32,
        };
        let byte_scales = Scales {
            gradient: scales.gradient * gradient_factor,
            hessian: scales.hessian * hessian_factor,
            dispersion: scales.dispersion * gradient_factor * gradient_factor / hessian_factor,
            ..*scales
        };
        (spec, byte_scales)
    }

    /// Draws the sample. It reuses the memory of `spare`.
    pub fn draw(&self, source: &SourceRows, spare: Sample) -> Sample {
        let rows = source.gradients.len();
        let task_count = if rows < 2 * MIN_TASK_ROWS { 1 } else { tasks::threads_for(rows).min(rows / MIN_TASK_ROWS) };
        if task_count == 1 {
            return self.draw_from(source, 0..rows, spare);
        }
        let spares = [spare].into_iter().chain(std::iter::repeat_with(Sample::default));
        let work = tasks::ranges(rows, rows.div_ceil(task_count)).zip(spares);
        Sample::merge_all(tasks::map(work, rows, |(rows, spare)| self.draw_from(source, rows, spare)))
            .unwrap_or_default()
    }

    fn draw_from(&self, source: &SourceRows, rows: Range<usize>, mut sample: Sample) -> Sample {
        let (kernels, source_width) = (Kernels::fastest(), rows.len().div_ceil(CHUNK_ROWS));
        grow_to(&mut sample.scratch, 3 * source_width);
        let (gradients, rest) = sample.scratch.split_at_mut(source_width);
        let (hessians, is_drawn) = rest.split_at_mut(source_width);
        let outputs = [&mut *gradients, &mut *hessians, &mut *is_drawn].map(cast_slice_mut);
        self.round_rows(&source.gradients[rows.clone()], &source.keys[rows.clone()], outputs);

        grow_to(&mut sample.masks, 3 * source_width);
        let (drawn, rest) = sample.masks.split_at_mut(source_width);
        let (all, not_drawn) = rest.split_at_mut(source_width);
        mark_first_rows(all, rows.len());
        let drawn_rows = kernels.divide(&is_drawn[..source_width], all, ByteTest::above(0), [not_drawn, drawn]);

        let packs = kernels.is_worth_packing_sample(drawn_rows, rows.len());
        sample.planes = FIRST_COLUMN_PLANE + source.columns.len();
        sample.width = if packs { drawn_rows.div_ceil(CHUNK_ROWS) } else { source_width };
        grow_to(&mut sample.chunks, sample.planes * sample.width + 1);
        let derivatives = [gradients, hessians].map(|plane| &cast_slice(plane)[..rows.len()]);
        let planes = derivatives.into_iter().chain(source.columns.iter().map(|column| &column[rows.clone()]));
        let (bytes, plane_bytes) = (cast_slice_mut::<_, u8>(&mut sample.chunks), sample.width * CHUNK_ROWS);
        if packs {
            Packer::default().pack(kernels, drawn, planes, bytes, plane_bytes);
            mark_first_rows(&mut drawn[..sample.width], drawn_rows);
        } else {
            planes
                .enumerate()
                .for_each(|(index, plane)| bytes[index * plane_bytes..][..plane.len()].copy_from_slice(plane));
        }
        sample
    }

    /// Writes each row's weighted and rounded gradient, its hessian, and whether it is drawn.
    fn round_rows(&self, packed: &[PackedGradient], keys: &[u64], [gradients, hessians, is_drawn]: [&mut [u8]; 3]) {
        let spec = *self;
        dispatch(
            #[inline(always)]
            |_| {
                // The numbers are first cut to 32 bits in a loop of their own, so that the main loop has full vectors.
                let mut block = [[0; BLOCK_ROWS]; 3];
                let outputs = gradients
                    .chunks_mut(BLOCK_ROWS)
                    .zip(hessians.chunks_mut(BLOCK_ROWS))
                    .zip(is_drawn.chunks_mut(BLOCK_ROWS));
                for ((packed, keys), ((gradients, hessians), is_drawn)) in
                    packed.chunks(BLOCK_ROWS).zip(keys.chunks(BLOCK_ROWS)).zip(outputs)
                {
                    for (row, (&packed, &key)) in (0..BLOCK_ROWS).zip(packed.iter().zip(keys)) {
                        let GradientSum { gradient, hessian, .. } = GradientSum::from_packed(packed);
                        [block[0][row], block[1][row], block[2][row]] = [gradient as i32, hessian as i32, key as i32];
                    }
                    for (row, ((gradient, hessian), is_drawn)) in
                        (0..BLOCK_ROWS).zip(gradients.iter_mut().zip(hessians).zip(is_drawn))
                    {
                        (*gradient, *hessian, *is_drawn) =
                            spec.round_row(block[0][row] as f32, block[1][row] as f32, block[2][row] as u32);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn round_row(self, gradient: f32, hessian: f32, key: u32) -> (u8, u8, u8) {
        let chance = self.min_chance + self.chance_per_gradient * gradient.abs() + self.chance_per_hessian * hessian;
        let chance = if chance < 1.0 { chance } else { 1.0 };
        let weight = 1.0 / chance;

        let draw_bits = scramble(scramble(key.wrapping_add(self.seed)));
        let noise = to_fraction(scramble(draw_bits)) - 0.5;
        (
            round_to_byte(gradient * weight * self.gradient_factor + GRADIENT_BIAS as f32 + noise),
            round_to_byte(hessian * weight * self.hessian_factor + noise),
            u8::from(to_fraction(draw_bits) < chance * self.row_sample),
        )
    }
}

/// One step of a hash whose high bits look random. It works on 32 bits, because that vectorises on every processor.
#[inline(always)]
fn scramble(bits: u32) -> u32 {
    (bits ^ bits >> 15).wrapping_mul(0x9e37_79b1)
}

/// Returns a number that is at least 0 and below 1.
#[inline(always)]
fn to_fraction(bits: u32) -> f32 {
    (bits >> 8) as i32 as f32 / (1 << 24) as f32
}

/// Rounds a number that is within half a unit of a byte's range. Adding a large constant leaves it in the lowest bits.
#[inline(always)]
fn round_to_byte(value: f32) -> u8 {
    (value + (3 << 22) as f32).to_bits() as u8
}
