//! Combines results that were computed separately for parts of a table.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A result for a set of rows that can be combined with the result for other rows.
///
/// Everything that training derives from the merged result must have the same bits, however the rows are divided and
/// in whatever order the parts are merged. Floats do not implement `Merge`, because their sum depends on the order.
pub trait Merge {
    /// Adds the result for other rows to this one.
    fn merge(&mut self, other: Self);

    /// Merges all the parts. Returns `None` if there are no parts.
    fn merge_all(parts: impl IntoIterator<Item = Self>) -> Option<Self>
    where
        Self: Sized,
    {
        parts.into_iter().reduce(|mut merged, part| {
            merged.merge(part);
            merged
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
    #[inline]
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
    #[inline]
    fn merge(&mut self, other: Self) {
        *self += other;
    }
}

/// The merged value is true if either part is true.
impl Merge for bool {
    #[inline]
    fn merge(&mut self, other: Self) {
        *self |= other;
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, other: Self) {
        match (self.as_mut(), other) {
            (Some(value), Some(other)) => value.merge(other),
            (None, other) => *self = other,
            _ => {}
        }
    }
}

/// Merges the elements with equal indices. The result is as long as the longer vector.
impl<T: Merge> Merge for Vec<T> {
    fn merge(&mut self, other: Self) {
        let mut others = other.into_iter();
        self.iter_mut().zip(others.by_ref()).for_each(|(value, other)| value.merge(other));
        self.extend(others);
    }
}

impl<T: Merge, const N: usize> Merge for [T; N] {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        self.iter_mut().zip(other).for_each(|(value, other)| value.merge(other));
    }
}

impl<T: Ord> Merge for BTreeSet<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

/// A list that merges by concatenation. Its order depends on how the rows were divided, so no result may depend on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UnorderedList<T>(pub Vec<T>);

impl<T> Merge for UnorderedList<T> {
    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

/// The minimum and the maximum of some numbers, ignoring NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MinMax {
    pub min: f64,
    pub max: f64,
}

impl MinMax {
    /// The result for no numbers.
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY };

    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::EMPTY, |mut range, value| {
            range.merge(Self { min: value, max: value });
            range
        })
    }

    /// Returns the minimum, or `None` if there were no numbers.
    #[inline]
    pub fn min_if_any(self) -> Option<f64> {
        (self.min <= self.max).then_some(self.min)
    }
}

impl Default for MinMax {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Merge for MinMax {
    #[inline(always)]
    fn merge(&mut self, other: Self) {
        self.min = if other.min < self.min { other.min } else { self.min };
        self.max = if other.max > self.max { other.max } else { self.max };
    }
}
