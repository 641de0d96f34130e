//! Estimates the score of sixteen thresholds at a time, in single precision with AVX-512.
//!
//! Every term is positive, so an estimate is within half of [`ERROR`] of the exact score. Only the few thresholds that
//! come that near the best estimate are then valued exactly, and the choice is the one that a full scan makes.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::ops::Range;

use gbm_base::numeric::math::round;
use gbm_base::numeric::simd::avx512::load;

use super::SplitParams;
use crate::loss::gradients::{GRADIENT_SHIFT, GradientSum, HESSIAN_SHIFT, PackedGradient};

/// Over twice the relative error that an estimate can have, nearly all of which is the reciprocal's 2^-14.
const ERROR: f32 = 1.5e-4;
const MAX_BINS: usize = 256;

/// Whether [`shortlist`] can judge this many bins.
pub(super) fn suits(split_params: &SplitParams, bins: usize) -> bool {
    (16..=MAX_BINS).contains(&bins)
        && split_params.l1 == 0.0
        && split_params.l2 + split_params.min_rows + split_params.min_hessian < 1e9
}

/// A range of allowed bins that has all the best ones, unless none is allowed or `is_enough` refuses a bound on
/// their score. `extra` is on the left of each threshold, and the totals and the right sides add up to `rest`.
#[target_feature(enable = "avx512f")]
pub(super) fn shortlist(
    totals: &[PackedGradient],
    [extra, rest]: [GradientSum; 2],
    split_params: &SplitParams,
    is_enough: impl FnOnce(f64) -> bool,
) -> Option<Range<usize>> {
    let all = |value: f64| _mm512_set1_epi32(round(value) as i32);
    let sides = |own, extra, rest| [_mm512_add_epi32(own, all(extra)), _mm512_sub_epi32(all(rest), own)];
    let (fewest, lightest, l2) =
        (all(split_params.min_rows), all(split_params.min_hessian.ceil()), _mm512_set1_ps(split_params.l2 as f32));
    let estimate = |words: &[PackedGradient; 16]| {
        let [gradient, hessian, rows] = fields(words);
        let [left_rows, right_rows] = sides(rows, extra.rows, rest.rows);
        let [left_mass, right_mass] = sides(hessian, extra.hessian, rest.hessian);
        let allowed = _mm512_cmpge_epi32_mask(_mm512_min_epi32(left_rows, right_rows), fewest);
        let allowed = _mm512_mask_cmpge_epi32_mask(allowed, _mm512_min_epi32(left_mass, right_mass), lightest);
        let [left, right] = sides(gradient, extra.gradient, rest.gradient);
        let mass = |hessian| _mm512_add_ps(_mm512_cvtepi32_ps(hessian), l2);
        let square = |gradient| _mm512_mul_ps(_mm512_cvtepi32_ps(gradient), _mm512_cvtepi32_ps(gradient));
        let (left_mass, right_mass) = (mass(left_mass), mass(right_mass));
        let above = _mm512_fmadd_ps(square(left), right_mass, _mm512_mul_ps(square(right), left_mass));
        _mm512_maskz_mul_ps(allowed, above, _mm512_rcp14_ps(_mm512_mul_ps(left_mass, right_mass)))
    };

    // The last stretch may overlap the one before it. In a small leaf, many at each end leave one side too few rows.
    let first_of = |stretch: usize| (16 * stretch).min(totals.len() - 16);
    let (least, most) = ((split_params.min_rows - extra.rows) as i64, (rest.rows - split_params.min_rows) as i64);
    let (mut skipped, mut end) = (0, 1);
    for word in totals.iter().step_by(16).skip(1) {
        let rows = GradientSum::of(*word).rows;
        (skipped, end) = (skipped + usize::from(rows < least), end + usize::from(rows <= most));
    }
    let first_of = |stretch: usize| first_of(skipped + stretch);
    let (mut estimates, mut tops) = ([MaybeUninit::uninit(); MAX_BINS / 16], _mm512_setzero_ps());
    let estimates = &mut estimates[..end.checked_sub(skipped)?];
    for (stretch, slot) in estimates.iter_mut().enumerate() {
        tops = _mm512_max_ps(tops, *slot.write(estimate(totals[first_of(stretch)..].first_chunk()?)));
    }
    let top = Some(_mm512_reduce_max_ps(tops)).filter(|&top| top > 0.0 && is_enough((top * (1.0 + ERROR)).into()))?;
    let (near, mut listed) = (_mm512_set1_ps(top * (1.0 - ERROR)), [0_u16; MAX_BINS / 16]);
    let mut stretches = 0_u32;
    for (stretch, (listed, estimate)) in listed.iter_mut().zip(&*estimates).enumerate() {
        // SAFETY: the loop above wrote every one.
        *listed = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(unsafe { estimate.assume_init() }, near);
        stretches |= u32::from(*listed != 0) << stretch;
    }
    let (low, high) = (stretches.trailing_zeros() as usize, stretches.ilog2() as usize);
    Some(first_of(low) + listed[low].trailing_zeros() as usize..first_of(high) + listed[high].ilog2() as usize + 1)
}

/// The gradients, hessians and rows of sixteen words.
#[target_feature(enable = "avx512f")]
#[inline]
fn fields(words: &[PackedGradient; 16]) -> [__m512i; 3] {
    let (first, second) = (load(&words.as_chunks::<8>().0[0]), load(&words.as_chunks::<8>().0[1]));
    let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let low = _mm512_permutex2var_epi32(first, evens, second);
    let high = _mm512_permutex2var_epi32(first, _mm512_add_epi32(evens, _mm512_set1_epi32(1)), second);
    let bits = |lanes, count: u32| _mm512_and_si512(lanes, _mm512_set1_epi32((1 << count) - 1));
    let hessian =
        _mm512_or_si512(_mm512_srli_epi32::<HESSIAN_SHIFT>(low), _mm512_slli_epi32::<{ 32 - HESSIAN_SHIFT }>(high));
    let gradient = _mm512_srai_epi32::<{ GRADIENT_SHIFT - 32 }>(high);
    [gradient, bits(hessian, GRADIENT_SHIFT - HESSIAN_SHIFT), bits(low, HESSIAN_SHIFT)]
}
