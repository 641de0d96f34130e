//! Results that are found for parts of a table and then joined.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Joins the results of two sets of rows. However rows are divided, and in whatever order the parts are joined, all
/// that training derives from the whole is the same to the bit. That is why a float has no `Merge`.
pub trait Merge {
    fn merge(&mut self, other: Self);

    /// `None` if there are no parts.
    fn merge_all(parts: impl IntoIterator<Item = Self>) -> Option<Self>
    where
        Self: Sized,
    {
        parts.into_iter().reduce(|mut all, part| {
            all.merge(part);
            all
        })
    }
}

/// Implements [`Merge`] for a struct, field by field.
#[macro_export]
macro_rules! merge_fields {
    ($type:ident { $($field:ident),+ $(,)? }) => {
        impl $crate::numeric::Merge for $type {
            fn merge(&mut self, Self { $($field),+ }: Self) {
                $($crate::numeric::Merge::merge(&mut self.$field, $field);)+
            }
        }
    };
}

impl Merge for () {
    fn merge(&mut self, (): Self) {}
}

impl Merge for usize {
    fn merge(&mut self, other: Self) {
        *self += other;
    }
}

impl Merge for i64 {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        *self = self.wrapping_add(other);
    }
}

impl Merge for i128 {
    fn merge(&mut self, other: Self) {
        *self += other;
    }
}

/// Whether something holds for any row.
impl Merge for bool {
    fn merge(&mut self, other: Self) {
        *self |= other;
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, other: Self) {
        match (self.as_mut(), other) {
            (Some(own), Some(other)) => own.merge(other),
            (None, other) => *self = other,
            _ => {}
        }
    }
}

/// Place by place. The shorter list has nothing to add at its end.
impl<T: Merge> Merge for Vec<T> {
    fn merge(&mut self, other: Self) {
        let mut others = other.into_iter();
        self.iter_mut().zip(others.by_ref()).for_each(|(own, other)| own.merge(other));
        self.extend(others);
    }
}

impl<T: Merge, const N: usize> Merge for [T; N] {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        self.iter_mut().zip(other).for_each(|(own, other)| own.merge(other));
    }
}

impl<T: Ord> Merge for BTreeSet<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

/// Items whose order means nothing, and must change nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unordered<T>(pub Vec<T>);

impl<T> Merge for Unordered<T> {
    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

/// The least and the greatest of some numbers. NaN changes neither.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub low: f64,
    pub high: f64,
}

impl Extent {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::EMPTY, |mut extent, value| {
            extent.merge(Self { low: value, high: value });
            extent
        })
    }

    pub fn least(self) -> Option<f64> {
        (self.low <= self.high).then_some(self.low)
    }
}

impl Default for Extent {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Merge for Extent {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        self.low = if other.low < self.low { other.low } else { self.low };
        self.high = if other.high > self.high { other.high } else { self.high };
    }
}

/// A sum of floats with no rounding until it is read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    /// The significands of the terms whose exponents are within each run of 32, as multiples of the run's first.
    limbs: Vec<i128>,
    /// The sum of the terms that are not finite.
    beyond: f64,
}

impl ExactSum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            return self.beyond += term;
        }
        if self.limbs.is_empty() {
            self.limbs.resize(64, 0);
        }
        let (exponent, fraction) = ((term.to_bits() >> 52 & 0x7ff) as usize, (term.to_bits() << 12 >> 12) as i64);
        let significand = fraction | i64::from(exponent > 0) << 52;
        let signed = if term < 0.0 { -significand } else { significand };
        self.limbs[exponent / 32] += i128::from(signed) << (exponent.max(1) % 32);
    }

    pub fn value(&self) -> f64 {
        let limbs = self.limbs.iter().zip(0..).filter(|(limb, _)| **limb != 0);
        limbs.fold(self.beyond, |sum, (&limb, index)| sum + libm::scalbn(limb as f64, 32 * index - 1075))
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
        self.beyond += other.beyond;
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
    fn an_exact_sum_is_the_same_in_any_parts() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut terms: Vec<f64> = (0..1000).map(|_| (random.f64() - 0.4) * 10f64.powi(random.i32(-30..30))).collect();
        let whole = sum(&terms).value();
        random.shuffle(&mut terms);
        assert_eq!(ExactSum::merge_all(terms.chunks(77).map(sum)).unwrap().value(), whole);
        assert!((whole / terms.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
