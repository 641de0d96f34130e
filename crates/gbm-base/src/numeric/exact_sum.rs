//! Adds floats without rounding, so that the sum does not depend on the order or the grouping of the terms.

use serde::{Deserialize, Serialize};

use super::Merge;
use super::math::{EXPONENT_BIAS, FRACTION_BITS, biased_exponent, fraction_of};

/// Each limb accumulates the terms in one range of this many consecutive exponents.
const EXPONENTS_PER_LIMB: usize = 32;
/// The number of limbs that cover the 2,048 exponents of an `f64`.
const LIMBS: usize = 2048 / EXPONENTS_PER_LIMB;

/// A sum of floats that is not rounded until it is read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    /// For each range of exponents, the sum of the terms' significands, scaled to the lowest exponent of the range.
    /// The vector is empty until the first finite term is added.
    limbs: Vec<i128>,
    /// The sum of the terms that are infinite or NaN.
    non_finite: f64,
}

impl ExactSum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.non_finite += term;
            return;
        }
        if self.limbs.is_empty() {
            self.limbs.resize(LIMBS, 0);
        }
        // A subnormal number has a stored exponent of 0 and no implicit leading bit, but the scale of exponent 1.
        let exponent = biased_exponent(term) as usize;
        let significand = fraction_of(term.to_bits()) as i64 | i64::from(exponent > 0) << FRACTION_BITS;
        let signed = if term < 0.0 { -significand } else { significand };
        self.limbs[exponent / EXPONENTS_PER_LIMB] += i128::from(signed) << (exponent.max(1) % EXPONENTS_PER_LIMB);
    }

    /// Returns the sum as a float, adding the limbs from the smallest exponent to the largest.
    pub fn value(&self) -> f64 {
        let exponent_of = |index: i32| EXPONENTS_PER_LIMB as i32 * index - EXPONENT_BIAS as i32 - FRACTION_BITS as i32;
        let limbs = self.limbs.iter().zip(0..).filter(|(limb, _)| **limb != 0);
        limbs.fold(self.non_finite, |sum, (&limb, index)| sum + libm::scalbn(limb as f64, exponent_of(index)))
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

impl Merge for ExactSum {
    fn merge(&mut self, other: Self) {
        self.limbs.merge(other.limbs);
        self.non_finite += other.non_finite;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> ExactSum {
        terms.iter().copied().collect()
    }

    #[test]
    fn an_exact_sum_keeps_what_floats_would_lose() {
        assert_eq!(sum(&[1e300, 0.25, -1e300, 5e-324, -5e-324]).value(), 0.25);
        assert_eq!(sum(&[5e-324, 1e-310]).value(), 5e-324 + 1e-310);
        assert_eq!(sum(&[0.1; 10]).value(), 1.0);
        assert_eq!(sum(&[f64::MAX, f64::MAX]).value(), f64::INFINITY);
        assert!(sum(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).value().is_nan());
    }

    #[test]
    fn an_exact_sum_does_not_depend_on_order_or_grouping() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut terms: Vec<f64> = (0..1000).map(|_| (random.f64() - 0.4) * 10f64.powi(random.i32(-30..30))).collect();
        let whole = sum(&terms).value();
        random.shuffle(&mut terms);
        assert_eq!(ExactSum::merge_all(terms.chunks(77).map(sum)).unwrap().value(), whole);
        assert!((whole / terms.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
