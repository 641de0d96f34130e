//! Adds histograms together and computes their running totals (prefix sums), in both the packed and the float form.
//!
//! The float form of `n` bins is `3 * n` floats: all the gradients, then all the hessians, then all the row counts.

use gbm_base::numeric::math::i64_to_f64;
use gbm_base::numeric::simd::{dispatch, level};

use crate::loss::gradients::{GradientSum, PackedGradient};

/// Divides a histogram in the float form into its gradients, hessians and row counts.
#[inline(always)]
pub(super) fn fields(floats: &mut [f64]) -> GradientSum<&mut [f64]> {
    let (gradient, rest) = floats.split_at_mut(floats.len() / 3);
    let (hessian, rows) = rest.split_at_mut(gradient.len());
    GradientSum { gradient, hessian, rows }
}

/// Adds `sign` times each packed sum to the same bin of a histogram in the float form.
pub(super) fn add_packed(floats: &mut [f64], sign: f64, packed_sums: &[PackedGradient]) {
    let GradientSum { gradient, hessian, rows } = fields(floats);
    dispatch(
        #[inline(always)]
        |_| {
            for (((gradient, hessian), rows), &packed) in gradient.iter_mut().zip(hessian).zip(rows).zip(packed_sums) {
                let sums = GradientSum::from_packed(packed);
                *gradient += sign * i64_to_f64(sums.gradient);
                *hessian += sign * i64_to_f64(sums.hessian);
                *rows += sign * i64_to_f64(sums.rows);
            }
        },
    );
}

/// Replaces a histogram in the float form by its running totals.
pub(super) fn prefix_sum_floats(floats: &mut [f64]) {
    let (GradientSum { gradient, hessian, rows }, mut total) = (fields(floats), GradientSum::default());
    for ((gradient, hessian), rows) in gradient.iter_mut().zip(hessian).zip(rows) {
        total = total + GradientSum { gradient: *gradient, hessian: *hessian, rows: *rows };
        (*gradient, *hessian, *rows) = (total.gradient, total.hessian, total.rows);
    }
}

/// Writes the running totals of `packed_sums` to `totals`. With `add_existing`, each bin's old value in `totals` is
/// added to its packed sum first.
pub(super) fn prefix_sum_packed(totals: &mut [PackedGradient], packed_sums: &[PackedGradient], add_existing: bool) {
    let packed_sums = &packed_sums[..totals.len()];
    let existing_mask = if add_existing { PackedGradient::MAX } else { 0 };
    let done = match level() {
        // SAFETY: `level` has detected AVX-512 on this processor.
        #[cfg(target_arch = "x86_64")]
        gbm_base::numeric::simd::Level::Avx512 => unsafe { prefix_sum_avx512(totals, packed_sums, existing_mask) },
        _ => 0,
    };
    let mut running = totals[..done].last().copied().unwrap_or(0);
    for (total, &packed) in totals[done..].iter_mut().zip(&packed_sums[done..]) {
        running = running.wrapping_add(packed.wrapping_add(*total & existing_mask));
        *total = running;
    }
}

/// Does the work of [`prefix_sum_packed`] on eight bins at a time. Returns the number of bins that it has done.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn prefix_sum_avx512(
    totals: &mut [PackedGradient],
    packed_sums: &[PackedGradient],
    existing_mask: PackedGradient,
) -> usize {
    use std::arch::x86_64::*;

    use gbm_base::numeric::simd::avx512::{load, store};

    let (eights, zero, existing_mask) =
        (totals.as_chunks_mut::<8>().0, _mm512_setzero_si512(), _mm512_set1_epi64(existing_mask as i64));
    let mut carry = zero;
    for (totals, packed_sums) in eights.iter_mut().zip(packed_sums.as_chunks::<8>().0) {
        let mut sums = _mm512_add_epi64(load(packed_sums), _mm512_and_si512(load(totals), existing_mask));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<7>(sums, zero));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<6>(sums, zero));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<4>(sums, zero));
        *totals = store(_mm512_add_epi64(carry, sums));
        carry = _mm512_add_epi64(carry, _mm512_permutexvar_epi64(_mm512_set1_epi64(7), sums));
    }
    8 * eights.len()
}
