//! The kernels for AVX2, in which a chunk takes two vectors.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::portable::divide_with;
use super::types::{ByteTest, ByteTests, LANES, Lanes, Planes, with_lane_count};
use crate::loss::gradients::GradientSum;
use crate::tree::sampled::sample::Chunk;

#[inline(always)]
fn halves(chunk: &Chunk) -> [__m256i; 2] {
    cast(*chunk)
}

/// Returns a byte for each bit of a mask: 255 if the bit is set, and otherwise 0.
#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes(mask: u64) -> [__m256i; 2] {
    const EIGHT: i64 = 0x0101_0101_0101_0101;
    let (mask, bits) = (_mm256_set1_epi64x(mask as i64), _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64));
    let low = _mm256_shuffle_epi8(mask, _mm256_setr_epi64x(0, EIGHT, 2 * EIGHT, 3 * EIGHT));
    let high = _mm256_shuffle_epi8(mask, _mm256_setr_epi64x(4 * EIGHT, 5 * EIGHT, 6 * EIGHT, 7 * EIGHT));
    [_mm256_cmpeq_epi8(_mm256_and_si256(low, bits), bits), _mm256_cmpeq_epi8(_mm256_and_si256(high, bits), bits)]
}

#[target_feature(enable = "avx2")]
pub(super) fn distances(planes: Planes, columns: &[u32], up_from: &Lanes<u8>, down_from: &Lanes<u8>) -> [Lanes<u8>; 2] {
    with_lane_count!(columns, distances_in(planes, columns, up_from, down_from))
}

#[inline]
#[target_feature(enable = "avx2")]
fn distances_in<const N: usize>(
    planes: Planes,
    columns: &[u32],
    up_from: &Lanes<u8>,
    down_from: &Lanes<u8>,
) -> [Lanes<u8>; 2] {
    let columns = planes.columns::<N>(columns);
    let mut nearest = [_mm256_set1_epi8(-1); 2 * LANES];
    for (chunk, &mask) in planes.masks.iter().enumerate() {
        let is_absent = to_bytes(!mask);
        for lane in 0..N {
            let (up_from, down_from) = (_mm256_set1_epi8(up_from[lane] as i8), _mm256_set1_epi8(down_from[lane] as i8));
            for (bytes, is_absent) in halves(&columns[lane][chunk]).into_iter().zip(is_absent) {
                let up = _mm256_or_si256(_mm256_sub_epi8(bytes, up_from), is_absent);
                let down = _mm256_or_si256(_mm256_sub_epi8(down_from, bytes), is_absent);
                nearest[lane] = _mm256_min_epu8(nearest[lane], up);
                nearest[LANES + lane] = _mm256_min_epu8(nearest[LANES + lane], down);
            }
        }
    }
    // Each step interleaves pairs of vectors, so the last one has the 16 minima in each of its halves.
    macro_rules! halve {
        ($vectors:expr, $count:literal, $low:ident, $high:ident) => {{
            let mut halved = [_mm256_setzero_si256(); $count];
            for (halved, &[a, b]) in halved.iter_mut().zip($vectors.as_chunks().0) {
                *halved = _mm256_min_epu8($low(a, b), $high(a, b));
            }
            halved
        }};
    }
    let eight = halve!(nearest, 8, _mm256_unpacklo_epi8, _mm256_unpackhi_epi8);
    let four = halve!(eight, 4, _mm256_unpacklo_epi16, _mm256_unpackhi_epi16);
    let two = halve!(four, 2, _mm256_unpacklo_epi32, _mm256_unpackhi_epi32);
    let [one] = halve!(two, 1, _mm256_unpacklo_epi64, _mm256_unpackhi_epi64);
    cast(_mm_min_epu8(_mm256_castsi256_si128(one), _mm256_extracti128_si256::<1>(one)))
}

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn sum_right(planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
    with_lane_count!(columns, sum_right_in(planes, columns, tests))
}

#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn sum_right_in<const N: usize>(planes: Planes, columns: &[u32], tests: &ByteTests) -> GradientSum<Lanes<i32>> {
    let columns = planes.columns::<N>(columns);
    // Each lane's sums of gradients and of hessians alternate in one vector.
    let (mut sums, mut rows) = ([_mm256_setzero_si256(); LANES], [0; LANES]);
    let derivatives = planes.gradients().iter().zip(planes.hessians());
    for ((chunk, &mask), (gradients, hessians)) in planes.masks.iter().enumerate().zip(derivatives) {
        let (is_present, gradients, hessians) = (to_bytes(mask), halves(gradients), halves(hessians));
        let gradients = [_mm256_and_si256(gradients[0], is_present[0]), _mm256_and_si256(gradients[1], is_present[1])];
        let hessians = [_mm256_and_si256(hessians[0], is_present[0]), _mm256_and_si256(hessians[1], is_present[1])];
        for lane in 0..N {
            let goes_right = right_bytes(&columns[lane][chunk], tests.get(lane));
            let (gradient, hessian) = (sum_where(gradients, goes_right), sum_where(hessians, goes_right));
            sums[lane] = _mm256_add_epi32(sums[lane], _mm256_or_si256(gradient, _mm256_slli_epi64::<32>(hessian)));
            rows[lane] += (to_mask(goes_right) & mask).count_ones() as i32;
        }
    }
    let mut pairs = [_mm256_setzero_si256(); LANES / 2];
    for (pair, &[a, b]) in pairs.iter_mut().zip(sums.as_chunks().0) {
        // Each half of this holds two gradients, and then two hessians.
        *pair = _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    }
    let [a, b, c, d] = pairs;
    let gradient = add_halves(_mm256_unpacklo_epi64(a, b), _mm256_unpacklo_epi64(c, d));
    let hessian = add_halves(_mm256_unpackhi_epi64(a, b), _mm256_unpackhi_epi64(c, d));
    GradientSum { gradient: cast(gradient), hessian: cast(hessian), rows }
}

/// Returns the sum of the two halves of `low`, followed by that of `high`.
#[inline]
#[target_feature(enable = "avx2")]
fn add_halves(low: __m256i, high: __m256i) -> __m256i {
    _mm256_add_epi32(_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high))
}

/// Adds up the bytes for which `is_included` is 255, into four numbers of 64 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn sum_where(bytes: [__m256i; 2], is_included: [__m256i; 2]) -> __m256i {
    let low = _mm256_sad_epu8(_mm256_and_si256(bytes[0], is_included[0]), _mm256_setzero_si256());
    let high = _mm256_sad_epu8(_mm256_and_si256(bytes[1], is_included[1]), _mm256_setzero_si256());
    _mm256_add_epi64(low, high)
}

/// Returns 255 for each byte that goes right. AVX2 compares only signed bytes, so both sides are moved by 128.
#[inline]
#[target_feature(enable = "avx2")]
fn right_bytes(chunk: &Chunk, ByteTest { shift, limit }: ByteTest) -> [__m256i; 2] {
    let (shift, limit) = (_mm256_set1_epi8((shift ^ 128) as i8), _mm256_set1_epi8((limit ^ 128) as i8));
    let [low, high] = halves(chunk);
    [_mm256_cmpgt_epi8(_mm256_add_epi8(low, shift), limit), _mm256_cmpgt_epi8(_mm256_add_epi8(high, shift), limit)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn to_mask([low, high]: [__m256i; 2]) -> u64 {
    u64::from(_mm256_movemask_epi8(low) as u32) | u64::from(_mm256_movemask_epi8(high) as u32) << 32
}

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn divide(plane: &[Chunk], masks: &[u64], test: ByteTest, sides: [&mut [u64]; 2]) -> usize {
    divide_with(plane, masks, sides, |chunk| to_mask(right_bytes(chunk, test)))
}
