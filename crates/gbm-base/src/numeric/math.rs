//! Elementary functions that give the same bits on every machine and vectorise inside a kernel.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this constant to a float with `|x| < 2^51` leaves the nearest integer to `x` in the low bits of the sum.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// The number of bits below the exponent of an `f64`.
pub(super) const FRACTION_BITS: u32 = 52;
/// The stored exponent of an `f64` is the true exponent plus this bias.
pub(super) const EXPONENT_BIAS: i64 = 1023;

/// Returns the stored exponent of `x`, which includes the bias.
#[inline(always)]
pub(super) fn biased_exponent(x: f64) -> u64 {
    x.to_bits() >> FRACTION_BITS & 0x7ff
}

/// Clears the sign and the exponent in the bits of an `f64`.
#[inline(always)]
pub(super) fn fraction_of(bits: u64) -> u64 {
    bits & ((1 << FRACTION_BITS) - 1)
}

/// Returns the integer nearest to `x`, for `|x| < 2^51`.
#[inline(always)]
pub fn round_to_i64(x: f64) -> i64 {
    ((x + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64)
}

/// Converts `x` to a float, for `|x| < 2^51`. Unlike a cast, this vectorises without AVX-512.
#[inline(always)]
pub fn i64_to_f64(x: i64) -> f64 {
    f64::from_bits((ROUNDER.to_bits() as i64).wrapping_add(x) as u64) - ROUNDER
}

/// Evaluates a polynomial whose coefficients come in groups of four, highest power first. Evaluating each group
/// separately keeps the chain of dependent operations short.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, highest_first: [[f64; 4]; N]) -> f64 {
    let square = x * x;
    let cubic = |[a, b, c, d]: [f64; 4]| a.mul_add(x, b).mul_add(square, c.mul_add(x, d));
    let mut sum = cubic(highest_first[0]);
    for &terms in &highest_first[1..] {
        sum = sum.mul_add(square * square, cubic(terms));
    }
    sum
}

/// Returns `e^x` with a relative error below 1e-14. `x` is clamped to ±700 so that the result is finite.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// The rounding error of `LN_2`.
    const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
    const TAYLOR: [[f64; 4]; 3] = {
        let (mut terms, mut term, mut k) = ([[1.0; 4]; 3], 1.0, 1);
        while k < 12 {
            term /= k as f64;
            terms[2 - k / 4][3 - k % 4] = term;
            k += 1;
        }
        terms
    };
    // e^x = 2^k * e^r, with |r| <= ln(2) / 2.
    let x = x.clamp(-700.0, 700.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let k = shifted - ROUNDER;
    let r = k.mul_add(-LN_2_REST, k.mul_add(-LN_2, x));
    let two_to_the_k = f64::from_bits(shifted.to_bits().wrapping_add(EXPONENT_BIAS as u64) << FRACTION_BITS);
    polynomial(r, TAYLOR) * two_to_the_k
}

/// Returns `ln((1 + s) / (1 - s))` for `s` from 0 to 1/3, with a relative error below 1e-9.
#[inline(always)]
pub fn ln_ratio(s: f64) -> f64 {
    const SERIES: [[f64; 4]; 2] =
        [[2.0 / 17.0, 2.0 / 15.0, 2.0 / 13.0, 2.0 / 11.0], [2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0]];
    s * polynomial(s * s, SERIES).mul_add(s * s, 2.0)
}

/// Returns `ln(x)` for a finite `x` of at least 1, with a relative error below 1e-9.
#[inline(always)]
pub fn fast_ln(x: f64) -> f64 {
    let mantissa = f64::from_bits(fraction_of(x.to_bits()) | 1_f64.to_bits());
    let exponent = (x.to_bits() >> FRACTION_BITS) as i64 - EXPONENT_BIAS;
    i64_to_f64(exponent).mul_add(LN_2, ln_ratio((mantissa - 1.0) / (mantissa + 1.0)))
}

/// Returns `ln(x)` for any `x`, with a relative error below 1e-14.
#[inline(always)]
pub fn precise_ln(x: f64) -> f64 {
    const SERIES: [[f64; 4]; 3] = {
        let (mut terms, mut k) = ([[0.0; 4]; 3], 0);
        while k < 12 {
            terms[2 - k / 4][3 - k % 4] = 2.0 / (2 * k + 1) as f64;
            k += 1;
        }
        terms
    };
    // A subnormal number is scaled up by 2^54, and the scaling is subtracted from its exponent below.
    let (normal, scaling) = if x < f64::MIN_POSITIVE { (x * (1_u64 << 54) as f64, 54) } else { (x, 0) };
    // x = 2^exponent * mantissa, with the mantissa between 1 / sqrt(2) and sqrt(2).
    let bits = normal.to_bits().wrapping_add(1_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let mantissa = f64::from_bits(fraction_of(bits) + FRAC_1_SQRT_2.to_bits());
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let exponent = (bits >> FRACTION_BITS) as i64 - EXPONENT_BIAS - scaling;
    let logarithm = i64_to_f64(exponent).mul_add(LN_2, s * polynomial(s * s, SERIES));
    let special_case = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x < 0.0 {
        f64::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f64::INFINITY) { logarithm } else { special_case }
}

#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// Returns the largest power of two that is at most `x`, clamped to the range from 2^-1000 to 2^1000.
#[inline]
pub fn floor_power_of_two(x: f64) -> f64 {
    const BIAS: u64 = EXPONENT_BIAS as u64;
    let exponent = biased_exponent(x).clamp(BIAS - 1000, BIAS + 1000);
    f64::from_bits(exponent << FRACTION_BITS)
}

/// Returns a sum that does not depend on the order of the terms. Each term is truncated to a multiple of about 2^-62
/// times the largest term, and the multiples are added as integers.
pub fn order_independent_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    if terms.clone().any(|term| !term.is_finite()) {
        return terms.filter(|term| !term.is_finite()).sum();
    }
    let largest = terms.clone().fold(0.0, |largest: f64, term| largest.max(term.abs()));
    let scale = floor_power_of_two((1_u64 << 62) as f64 / largest);
    terms.map(|term| i128::from((term * scale) as i64)).sum::<i128>() as f64 / scale
}

/// Maps a float to an integer, such that the integers sort in the same order as the floats.
#[inline(always)]
pub fn to_sort_key(number: f64) -> u64 {
    let bits = number.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// Returns the float that [`to_sort_key`] maps to `key`.
#[inline]
pub fn from_sort_key(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

/// Scrambles a counter or a hash into bits that look random (SplitMix64's finaliser).
#[inline(always)]
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Returns a number below `count`, which must be below 2^32, from random bits.
#[inline(always)]
pub fn random_below(count: usize, bits: u64) -> usize {
    (((bits >> 32) * count as u64) >> 32) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for step in -7000..=7000 {
            let x = f64::from(step) * 0.099_97;
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-14, "exp({x})");
            let above_one = 1.001 + (x / 10.0).exp();
            assert!((fast_ln(above_one) / above_one.ln() - 1.0).abs() < 1e-9, "ln({above_one})");
        }
        for x in (-744..=709).map(|power| f64::from(power).exp()).chain([1.0 + 1e-12, 0.9999, 1.41, 0.71]) {
            assert!((precise_ln(x) - x.ln()).abs() <= 1e-14 * x.ln().abs(), "log({x})");
        }
        assert!(
            precise_ln(0.0) == f64::NEG_INFINITY
                && precise_ln(f64::INFINITY) == f64::INFINITY
                && precise_ln(-1e-9).is_nan()
        );
        assert!(exp(f64::INFINITY).is_finite() && exp(f64::NAN).is_nan());
    }

    #[test]
    fn a_sum_ignores_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut terms: Vec<f64> = (0..1000).map(|_| (random.f64() - 0.4) * 10f64.powi(random.i32(-8..8))).collect();
        let first = order_independent_sum(terms.iter().copied());
        random.shuffle(&mut terms);
        assert_eq!(first, order_independent_sum(terms.iter().copied()));
        assert!((first / terms.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
