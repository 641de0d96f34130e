//! Elementary functions that give the same bits on every machine and vectorise inside a kernel.

use std::f64::consts::{LN_2, LOG2_E};

use rayon::prelude::*;

/// Adding this to a float below 2^51 in size leaves its nearest integer in the low bits.
pub(crate) const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The integer nearest to `x`, for `|x| < 2^51`.
#[inline(always)]
pub(crate) fn round(x: f64) -> i64 {
    ((x + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64)
}

/// `x` as a float, for `|x| < 2^51`. Unlike a cast, this vectorises without AVX-512.
#[inline(always)]
pub(crate) fn float(x: i64) -> f64 {
    f64::from_bits((ROUNDER.to_bits() as i64).wrapping_add(x) as u64) - ROUNDER
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, highest_first: [f64; N]) -> f64 {
    let mut sum = highest_first[0];
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `e^x` to a relative error below 1e-14, with `x` held within ±700 so that the result is finite.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
    const TAYLOR: [f64; 12] = {
        let (mut terms, mut k) = ([1.0; 12], 1);
        while k < 12 {
            terms[11 - k] = terms[12 - k] / k as f64;
            k += 1;
        }
        terms
    };
    // e^x = 2^k * e^r, with |r| <= ln(2) / 2.
    let x = x.clamp(-700.0, 700.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let k = shifted - ROUNDER;
    let r = k.mul_add(-LN_2_REST, k.mul_add(-LN_2, x));
    polynomial(r, TAYLOR) * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// `ln(1 + x)` for `x` from 0 to 1, to a relative error below 1e-9.
#[inline(always)]
pub(crate) fn ln_1p_unit(x: f64) -> f64 {
    // ln(1 + x) = 2 * atanh(s), with s = x / (2 + x) <= 1/3.
    let s = x / (2.0 + x);
    s * polynomial(s * s, [17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].map(|k| 2.0 / k))
}

/// `ln(x)` for finite `x` of 1 or more, to a relative error below 1e-9.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    let mantissa = f64::from_bits(x.to_bits() << 12 >> 12 | 1_f64.to_bits());
    float((x.to_bits() >> 52) as i64 - 1023).mul_add(LN_2, ln_1p_unit(mantissa - 1.0))
}

#[inline(always)]
pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// The largest power of two that is at most `x`, held within 2^±1000.
pub(crate) fn power_of_two_below(x: f64) -> f64 {
    let exponent = (x.to_bits() >> 52 & 0x7ff).clamp(23, 2023);
    f64::from_bits(exponent << 52)
}

/// A sum that does not depend on the order of its terms: each is rounded to a grid 2^-62 times the
/// largest, and the integers are added.
pub(crate) fn sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    if terms.clone().any(|term| !term.is_finite()) {
        return terms.filter(|term| !term.is_finite()).sum();
    }
    let largest = terms.clone().fold(0.0, |largest: f64, term| largest.max(term.abs()));
    let scale = power_of_two_below((1_u64 << 62) as f64 / largest);
    terms.map(|term| i128::from((term * scale) as i64)).sum::<i128>() as f64 / scale
}

/// [`sum`] of `term(0)` to `term(count - 1)`, on all threads.
pub(crate) fn sum_of(count: usize, term: impl Fn(usize) -> f64 + Sync) -> f64 {
    let terms = || (0..count).into_par_iter().with_min_len(1 << 15).map(&term);
    // As bits, NaN is the largest of all.
    let largest = f64::from_bits(terms().map(|term| term.abs().to_bits()).max().unwrap_or(0));
    if !largest.is_finite() {
        return terms().filter(|term| !term.is_finite()).sum();
    }
    let scale = power_of_two_below((1_u64 << 62) as f64 / largest);
    terms().map(|term| i128::from((term * scale) as i64)).sum::<i128>() as f64 / scale
}

/// Scrambles a counter or a hash into bits that look random (SplitMix64's finaliser).
#[inline(always)]
pub(crate) fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for step in -7000..=7000 {
            let x = f64::from(step) * 0.099_97;
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-14, "exp({x})");
            let unit = (-x.abs() / 30.0).exp();
            assert!((ln_1p_unit(unit) / unit.ln_1p() - 1.0).abs() < 1e-9, "ln_1p({unit})");
        }
        assert!(exp(f64::INFINITY).is_finite() && exp(f64::NAN).is_nan());
    }

    #[test]
    fn a_sum_ignores_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut terms: Vec<f64> = (0..1000).map(|_| (random.f64() - 0.4) * 10f64.powi(random.i32(-8..8))).collect();
        let first = sum(terms.iter().copied());
        random.shuffle(&mut terms);
        assert_eq!(first, sum(terms.iter().copied()));
        assert!((first / terms.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
