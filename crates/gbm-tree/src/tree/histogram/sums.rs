//! Adds up runs of bins, packed in words or wide in floats.

use gbm_base::numeric::math::float;
use gbm_base::numeric::simd::{dispatch, level};

use crate::loss::gradients::{GradientSum, PackedGradient};

/// The gradients, hessians and rows of some bins, which lie in that order.
#[inline(always)]
pub(super) fn fields(wide: &mut [f64]) -> GradientSum<&mut [f64]> {
    let (gradient, rest) = wide.split_at_mut(wide.len() / 3);
    let (hessian, rows) = rest.split_at_mut(gradient.len());
    GradientSum { gradient, hessian, rows }
}

/// Adds `sign` times each word to the wide sums of its bin.
pub(super) fn add_words(wide: &mut [f64], sign: f64, words: &[PackedGradient]) {
    let GradientSum { gradient, hessian, rows } = fields(wide);
    dispatch(
        #[inline(always)]
        |_| {
            for (((gradient, hessian), rows), &word) in gradient.iter_mut().zip(hessian).zip(rows).zip(words) {
                let sums = GradientSum::of(word);
                *gradient += sign * float(sums.gradient);
                *hessian += sign * float(sums.hessian);
                *rows += sign * float(sums.rows);
            }
        },
    );
}

/// Turns wide sums into running totals.
pub(super) fn run_wide(wide: &mut [f64]) {
    let (GradientSum { gradient, hessian, rows }, mut total) = (fields(wide), GradientSum::default());
    for ((gradient, hessian), rows) in gradient.iter_mut().zip(hessian).zip(rows) {
        total = total + GradientSum { gradient: *gradient, hessian: *hessian, rows: *rows };
        (*gradient, *hessian, *rows) = (total.gradient, total.hessian, total.rows);
    }
}

/// Writes the running totals of `words`. With `add`, each bin also has what `totals` held for it.
pub(super) fn run_packed(totals: &mut [PackedGradient], words: &[PackedGradient], add: bool) {
    let (words, kept) = (&words[..totals.len()], if add { PackedGradient::MAX } else { 0 });
    let done = match level() {
        // SAFETY: the machine has the level's features.
        #[cfg(target_arch = "x86_64")]
        gbm_base::numeric::simd::Level::Avx512 => unsafe { run_eights(totals, words, kept) },
        _ => 0,
    };
    let mut running = totals[..done].last().copied().unwrap_or(0);
    for (total, &word) in totals[done..].iter_mut().zip(&words[done..]) {
        running = running.wrapping_add(word.wrapping_add(*total & kept));
        *total = running;
    }
}

/// Does the whole eights of [`run_packed`], and counts their bins.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn run_eights(totals: &mut [PackedGradient], words: &[PackedGradient], kept: PackedGradient) -> usize {
    use std::arch::x86_64::*;

    use gbm_base::numeric::simd::avx512::{load, store};

    let (eights, zero, kept) = (totals.as_chunks_mut::<8>().0, _mm512_setzero_si512(), _mm512_set1_epi64(kept as i64));
    let mut before = zero;
    for (totals, words) in eights.iter_mut().zip(words.as_chunks::<8>().0) {
        let mut sums = _mm512_add_epi64(load(words), _mm512_and_si512(load(totals), kept));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<7>(sums, zero));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<6>(sums, zero));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64::<4>(sums, zero));
        *totals = store(_mm512_add_epi64(before, sums));
        before = _mm512_add_epi64(before, _mm512_permutexvar_epi64(_mm512_set1_epi64(7), sums));
    }
    8 * eights.len()
}
