//! Narrows down a numeric column's thresholds by estimating sixteen scores at a time, in single precision with AVX-512.
//!
//! Every term of a score is positive, so an estimate's relative error is less than half of [`TOLERANCE`]. The caller
//! computes exact scores only for the few thresholds whose estimates are within that tolerance of the best estimate. It
//! therefore chooses the same threshold as a full scan would.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::ops::Range;

use gbm_base::numeric::math::round_to_i64;
use gbm_base::numeric::simd::avx512::load;

use super::params::SplitParams;
use crate::loss::gradients::{GRADIENT_SHIFT, GradientSum, HESSIAN_SHIFT, PackedGradient};

/// More than twice the maximum relative error of an estimate. Nearly all of that error is the reciprocal's 2^-14.
const TOLERANCE: f32 = 1.5e-4;
const MAX_BINS: usize = 256;

/// Returns whether [`candidate_bins`] can handle these parameters and this number of bins.
pub(super) fn supports(split_params: &SplitParams, bins: usize) -> bool {
    (16..=MAX_BINS).contains(&bins)
        && split_params.l1 == 0.0
        && split_params.l2 + split_params.min_rows + split_params.min_hessian < 1e9
}

/// Returns a range of allowed bins that contains every bin with the best score. Returns `None` if no bin is allowed, or
/// if `could_win` rejects an upper bound on the best score.
///
/// The left side of a threshold is its running total plus `extra_left`. The right side is `rest` minus its running
/// total.
#[target_feature(enable = "avx512f")]
pub(super) fn candidate_bins(
    totals: &[PackedGradient],
    [extra_left, rest]: [GradientSum; 2],
    split_params: &SplitParams,
    could_win: impl FnOnce(f64) -> bool,
) -> Option<Range<usize>> {
    let splat = |value: f64| _mm512_set1_epi32(round_to_i64(value) as i32);
    let sides = |total, extra, rest| [_mm512_add_epi32(total, splat(extra)), _mm512_sub_epi32(splat(rest), total)];
    let (min_rows, min_hessian, l2) =
        (splat(split_params.min_rows), splat(split_params.min_hessian.ceil()), _mm512_set1_ps(split_params.l2 as f32));
    let estimate = |packed_totals: &[PackedGradient; 16]| {
        let [gradient, hessian, rows] = unpack_sixteen(packed_totals);
        let [left_rows, right_rows] = sides(rows, extra_left.rows, rest.rows);
        let [left_hessian, right_hessian] = sides(hessian, extra_left.hessian, rest.hessian);
        let allowed = _mm512_cmpge_epi32_mask(_mm512_min_epi32(left_rows, right_rows), min_rows);
        let allowed = _mm512_mask_cmpge_epi32_mask(allowed, _mm512_min_epi32(left_hessian, right_hessian), min_hessian);
        let [left, right] = sides(gradient, extra_left.gradient, rest.gradient);
        let regularise = |hessian| _mm512_add_ps(_mm512_cvtepi32_ps(hessian), l2);
        let square = |gradient| _mm512_mul_ps(_mm512_cvtepi32_ps(gradient), _mm512_cvtepi32_ps(gradient));
        let (left_hessian, right_hessian) = (regularise(left_hessian), regularise(right_hessian));
        let numerator = _mm512_fmadd_ps(square(left), right_hessian, _mm512_mul_ps(square(right), left_hessian));
        _mm512_maskz_mul_ps(allowed, numerator, _mm512_rcp14_ps(_mm512_mul_ps(left_hessian, right_hessian)))
    };

    // Bins are taken in groups of sixteen, and the last group may overlap the one before it. In a small leaf, many
    // groups at each end leave too few rows on one side, and are skipped.
    let group_start = |group: usize| (16 * group).min(totals.len() - 16);
    let (min_total_rows, max_total_rows) =
        ((split_params.min_rows - extra_left.rows) as i64, (rest.rows - split_params.min_rows) as i64);
    let (mut skipped, mut end) = (0, 1);
    for packed in totals.iter().step_by(16).skip(1) {
        let rows = GradientSum::from_packed(*packed).rows;
        (skipped, end) = (skipped + usize::from(rows < min_total_rows), end + usize::from(rows <= max_total_rows));
    }
    let group_start = |group: usize| group_start(skipped + group);
    let (mut estimates, mut lane_maxima) = ([MaybeUninit::uninit(); MAX_BINS / 16], _mm512_setzero_ps());
    let estimates = &mut estimates[..end.checked_sub(skipped)?];
    for (group, slot) in estimates.iter_mut().enumerate() {
        lane_maxima = _mm512_max_ps(lane_maxima, *slot.write(estimate(totals[group_start(group)..].first_chunk()?)));
    }
    let best = _mm512_reduce_max_ps(lane_maxima);
    if !(best > 0.0 && could_win((best * (1.0 + TOLERANCE)).into())) {
        return None;
    }
    // Mark the bins whose estimates are near the best, and the groups that contain any such bin.
    let (cutoff, mut bin_masks) = (_mm512_set1_ps(best * (1.0 - TOLERANCE)), [0_u16; MAX_BINS / 16]);
    let mut marked_groups = 0_u32;
    for (group, (bin_mask, estimate)) in bin_masks.iter_mut().zip(&*estimates).enumerate() {
        // SAFETY: the previous loop wrote every element of `estimates`.
        *bin_mask = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(unsafe { estimate.assume_init() }, cutoff);
        marked_groups |= u32::from(*bin_mask != 0) << group;
    }
    let (low, high) = (marked_groups.trailing_zeros() as usize, marked_groups.ilog2() as usize);
    let first_bin = group_start(low) + bin_masks[low].trailing_zeros() as usize;
    let last_bin = group_start(high) + bin_masks[high].ilog2() as usize;
    Some(first_bin..last_bin + 1)
}

/// Unpacks sixteen packed sums into vectors of their gradients, their hessians and their row counts.
#[target_feature(enable = "avx512f")]
#[inline]
fn unpack_sixteen(packed_totals: &[PackedGradient; 16]) -> [__m512i; 3] {
    let (first, second) = (load(&packed_totals.as_chunks::<8>().0[0]), load(&packed_totals.as_chunks::<8>().0[1]));
    let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let low = _mm512_permutex2var_epi32(first, evens, second);
    let high = _mm512_permutex2var_epi32(first, _mm512_add_epi32(evens, _mm512_set1_epi32(1)), second);
    let bits = |lanes, count: u32| _mm512_and_si512(lanes, _mm512_set1_epi32((1 << count) - 1));
    let hessian =
        _mm512_or_si512(_mm512_srli_epi32::<HESSIAN_SHIFT>(low), _mm512_slli_epi32::<{ 32 - HESSIAN_SHIFT }>(high));
    let gradient = _mm512_srai_epi32::<{ GRADIENT_SHIFT - 32 }>(high);
    [gradient, bits(hessian, GRADIENT_SHIFT - HESSIAN_SHIFT), bits(low, HESSIAN_SHIFT)]
}
