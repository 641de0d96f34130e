//! The categories of a feature. The code of a value is its index among the sorted distinct values.

use std::cmp::Ordering;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::FeatureType;
use crate::numeric::Merge;

/// The code of NULL, NaN and any value that is not one of the categories.
pub const MISSING_CODE: u32 = u32::MAX;

/// Distinct values in ascending order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Categories {
    Text(Vec<String>),
    Numbers(Vec<f64>),
}

impl Categories {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Text(values) => values.len(),
            Self::Numbers(values) => values.len(),
        }
    }

    /// Returns an estimate of the memory that the categories use.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(values) => values.iter().map(|value| size_of::<String>() + value.len().max(16)).sum(),
            Self::Numbers(values) => size_of_val(values.as_slice()),
        }
    }

    /// Returns the category with this code, as text.
    pub fn text(&self, code: usize) -> String {
        match self {
            Self::Text(values) => values[code].clone(),
            Self::Numbers(values) => format_number(values[code]),
        }
    }

    /// Returns the categories with the given codes, which must be in ascending order.
    pub fn take(&self, codes: impl IntoIterator<Item = usize>) -> Self {
        match self {
            Self::Text(values) => Self::Text(codes.into_iter().map(|code| values[code].clone()).collect()),
            Self::Numbers(values) => Self::Numbers(codes.into_iter().map(|code| values[code]).collect()),
        }
    }

    /// Returns the sorted distinct values of all the lists. Every list must hold values of `feature_type`.
    pub fn union<'a>(feature_type: FeatureType, lists: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut texts, mut numbers) = (Vec::new(), Vec::new());
        for list in lists {
            match list {
                Self::Text(values) => texts.extend(values),
                Self::Numbers(values) => numbers.extend(values),
            }
        }
        if feature_type.has_text() {
            texts.par_sort_unstable();
            texts.dedup();
            return Self::Text(texts.into_iter().cloned().collect());
        }
        numbers.par_sort_unstable_by(f64::total_cmp);
        numbers.dedup();
        Self::Numbers(numbers)
    }

    /// Returns the code that each of these categories has in `other`, or `MISSING_CODE` if `other` lacks it.
    pub fn codes_in(&self, other: &Self) -> Vec<u32> {
        let to_code = |search: Result<usize, usize>| search.map_or(MISSING_CODE, |code| code as u32);
        match (self, other) {
            (Self::Text(values), Self::Text(other)) => {
                values.iter().map(|value| to_code(other.binary_search(value))).collect()
            }
            (Self::Numbers(values), Self::Numbers(other)) => {
                values.iter().map(|value| to_code(other.binary_search_by(|entry| entry.total_cmp(value)))).collect()
            }
            _ => vec![MISSING_CODE; self.len()],
        }
    }

    /// Merges `other` into these categories. Returns two maps from old codes to new codes: the first for `self`, and
    /// the second for `other`.
    pub fn merge_and_recode(&mut self, other: Self) -> [Vec<u32>; 2] {
        match (self, other) {
            (Self::Text(values), Self::Text(other)) => merge_sorted(values, other, String::cmp),
            (Self::Numbers(values), Self::Numbers(other)) => merge_sorted(values, other, f64::total_cmp),
            _ => unreachable!("the parts of a column have one type"),
        }
    }
}

/// Merges two sorted lists of distinct values into `values`. Returns the new index of each item of each list.
fn merge_sorted<T>(values: &mut Vec<T>, other: Vec<T>, compare: fn(&T, &T) -> Ordering) -> [Vec<u32>; 2] {
    let (mut left, mut right) = (std::mem::take(values).into_iter().peekable(), other.into_iter().peekable());
    let (mut left_codes, mut right_codes) = (Vec::new(), Vec::new());
    loop {
        let order = match (left.peek(), right.peek()) {
            (Some(first), Some(second)) => compare(first, second),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return [left_codes, right_codes],
        };
        let (code, mut smallest) = (values.len() as u32, None);
        if order.is_le() {
            smallest = left.next();
            left_codes.push(code);
        }
        if order.is_ge() {
            smallest = right.next();
            right_codes.push(code);
        }
        values.extend(smallest);
    }
}

impl Merge for Categories {
    fn merge(&mut self, other: Self) {
        self.merge_and_recode(other);
    }
}

/// Formats a number as a label or a category: `1` rather than `1.0`, and `0` rather than `-0`.
pub fn format_number(value: f64) -> String {
    (value + 0.0).to_string()
}
