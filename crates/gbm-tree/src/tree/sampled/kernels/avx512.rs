//! The kernels for AVX-512, in which a vector holds one chunk.

use std::arch::x86_64::*;

use bytemuck::cast;
use gbm_base::numeric::simd::avx512::{load, store};

use super::portable::divide_with;
use super::types::{ByteTest, ByteTests, LANES, Lanes, Planes, with_lane_count};
use crate::loss::gradients::GradientSum;
use crate::tree::sampled::sample::{CHUNK_ROWS, Chunk};

/// Turns each pair of vectors into one, by combining their `low` interleaving with their `high` one.
macro_rules! halve {
    ($vectors:expr, $count:literal, $combine:expr, $low:expr, $high:expr) => {{
        let mut halved = [_mm512_setzero_si512(); $count];
        for (halved, &[a, b]) in halved.iter_mut().zip($vectors.as_chunks().0) {
            *halved = $combine($low(a, b), $high(a, b));
        }
        halved
    }};
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
pub(super) fn distances(planes: Planes, columns: &[u32], up_from: &Lanes<u8>, down_from: &Lanes<u8>) -> [Lanes<u8>; 2] {
    with_lane_count!(columns, distances_in(planes, columns, up_from, down_from))
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vl")]
fn distances_in<const N: usize>(
    planes: Planes,
    columns: &[u32],
    up_from: &Lanes<u8>,
    down_from: &Lanes<u8>,
) -> [Lanes<u8>; 2] {
    let columns = planes.columns::<N>(columns);
    let mut nearest = [_mm512_set1_epi8(-1); 2 * LANES];
    for (chunk, &mask) in planes.masks.iter().enumerate() {
        for lane in 0..N {
            let bytes = load(&columns[lane][chunk]);
            let up = _mm512_sub_epi8(bytes, _mm512_set1_epi8(up_from[lane] as i8));
            let down = _mm512_sub_epi8(_mm512_set1_epi8(down_from[lane] as i8), bytes);
            nearest[lane] = _mm512_mask_min_epu8(nearest[lane], mask, nearest[lane], up);
            nearest[LANES + lane] = _mm512_mask_min_epu8(nearest[LANES + lane], mask, nearest[LANES + lane], down);
        }
    }
    // Each step interleaves pairs of vectors, so the last one has the 16 minima in each of its quarters.
    let eight = halve!(nearest, 8, _mm512_min_epu8, _mm512_unpacklo_epi8, _mm512_unpackhi_epi8);
    let four = halve!(eight, 4, _mm512_min_epu8, _mm512_unpacklo_epi16, _mm512_unpackhi_epi16);
    let two = halve!(four, 2, _mm512_min_epu8, _mm512_unpacklo_epi32, _mm512_unpackhi_epi32);
    let [one] = halve!(two, 1, _mm512_min_epu8, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64);
    let half = _mm256_min_epu8(_mm512_castsi512_si256(one), _mm512_extracti64x4_epi64::<1>(one));
    cast(_mm_min_epu8(_mm256_castsi256_si128(half), _mm256_extracti128_si256::<1>(half)))
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni,popcnt")]
pub(super) fn sum_right(planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
    with_lane_count!(columns, sum_right_in(planes, columns, tests))
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni,popcnt")]
fn sum_right_in<const N: usize>(planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
    let columns = planes.columns::<N>(columns);
    let (mut sums, mut rows) = ([_mm512_setzero_si512(); 2 * LANES], [0; LANES]);
    let derivatives = planes.gradients().iter().zip(planes.hessians());
    for ((chunk, &mask), (gradients, hessians)) in planes.masks.iter().enumerate().zip(derivatives) {
        for lane in 0..N {
            let goes_right = right_mask(&columns[lane][chunk], mask, tests.get(lane));
            let ones = _mm512_maskz_set1_epi8(goes_right, 1);
            sums[lane] = _mm512_dpbusd_epi32(sums[lane], load(gradients), ones);
            sums[LANES + lane] = _mm512_dpbusd_epi32(sums[LANES + lane], load(hessians), ones);
            rows[lane] += goes_right.count_ones() as i32;
        }
    }
    // Each step adds up pairs of vectors, so the last one has the 16 totals.
    let eight = halve!(sums, 8, _mm512_add_epi32, _mm512_unpacklo_epi32, _mm512_unpackhi_epi32);
    let four = halve!(eight, 4, _mm512_add_epi32, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64);
    let two = halve!(four, 2, _mm512_add_epi32, _mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xdd>);
    let [one] = halve!(two, 1, _mm512_add_epi32, _mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xdd>);
    let [gradient, hessian] = store(one);
    GradientSum { gradient, hessian, rows }
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn right_mask(chunk: &Chunk, mask: u64, ByteTest { shift, limit }: ByteTest) -> u64 {
    let shifted = _mm512_add_epi8(load(chunk), _mm512_set1_epi8(shift as i8));
    _mm512_mask_cmpgt_epu8_mask(mask, shifted, _mm512_set1_epi8(limit as i8))
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub(super) fn divide(plane: &[Chunk], masks: &[u64], test: ByteTest, sides: [&mut [u64]; 2]) -> usize {
    divide_with(plane, masks, sides, |chunk| right_mask(chunk, u64::MAX, test))
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,popcnt")]
pub(super) fn pack<'a>(masks: &[u64], planes: impl Iterator<Item = &'a [u8]>, packed: &mut [u8], plane_bytes: usize) {
    let Some(last_mask) = masks.last() else { return };
    let rows: usize = masks.iter().map(|mask| mask.count_ones() as usize).sum();
    let source_bytes = masks.len() * CHUNK_ROWS - last_mask.leading_zeros() as usize;
    for (index, plane) in planes.enumerate() {
        let (plane, packed) = (&plane[..source_bytes], &mut packed[index * plane_bytes..][..rows + CHUNK_ROWS]);
        let mut done = 0;
        for (chunk, &mask) in masks.iter().enumerate() {
            // SAFETY: the load reads only the marked bytes, which are all within `source_bytes`. The store writes one
            // chunk, and `done` is at most `rows`.
            unsafe {
                let bytes = _mm512_maskz_loadu_epi8(mask, plane.as_ptr().add(chunk * CHUNK_ROWS).cast());
                _mm512_storeu_si512(
                    packed.as_mut_ptr().add(done).cast(),
                    _mm512_mask_compress_epi8(bytes, mask, bytes),
                );
            }
            done += mask.count_ones() as usize;
        }
    }
}
