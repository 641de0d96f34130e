//! The categories of a feature. A value's code is its place among the sorted distinct values.

use std::cmp::Ordering;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::FeatureType;
use crate::numeric::Merge;

/// The code of NULL, NaN and any value that is not among the categories.
pub const MISSING: u32 = u32::MAX;

/// Distinct values in ascending order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Categories {
    Text(Vec<String>),
    Numbers(Vec<f64>),
}

impl Categories {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(values) => values.len(),
            Self::Numbers(values) => values.len(),
        }
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(values) => values.iter().map(|value| size_of::<String>() + value.len().max(16)).sum(),
            Self::Numbers(values) => size_of_val(values.as_slice()),
        }
    }

    /// The category with this code, as text.
    pub fn text(&self, code: usize) -> String {
        match self {
            Self::Text(values) => values[code].clone(),
            Self::Numbers(values) => number_text(values[code]),
        }
    }

    /// Those with some codes, which ascend.
    pub fn take(&self, codes: impl IntoIterator<Item = usize>) -> Self {
        match self {
            Self::Text(values) => Self::Text(codes.into_iter().map(|code| values[code].clone()).collect()),
            Self::Numbers(values) => Self::Numbers(codes.into_iter().map(|code| values[code]).collect()),
        }
    }

    /// The categories of all the lists, which are of `type`.
    pub fn union<'a>(feature_type: FeatureType, lists: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut texts, mut numbers) = (Vec::new(), Vec::new());
        for list in lists {
            match list {
                Self::Text(values) => texts.extend(values),
                Self::Numbers(values) => numbers.extend(values),
            }
        }
        if matches!(feature_type, FeatureType::Text | FeatureType::Tags) {
            texts.par_sort_unstable();
            texts.dedup();
            return Self::Text(texts.into_iter().cloned().collect());
        }
        numbers.par_sort_unstable_by(f64::total_cmp);
        numbers.dedup();
        Self::Numbers(numbers)
    }

    /// The code in `other` of each of these categories.
    pub fn codes_in(&self, other: &Self) -> Vec<u32> {
        let code = |found: Result<usize, usize>| found.map_or(MISSING, |code| code as u32);
        match (self, other) {
            (Self::Text(own), Self::Text(all)) => own.iter().map(|v| code(all.binary_search(v))).collect(),
            (Self::Numbers(own), Self::Numbers(all)) => {
                own.iter().map(|v| code(all.binary_search_by(|a| a.total_cmp(v)))).collect()
            }
            _ => vec![MISSING; self.len()],
        }
    }

    /// Takes in other categories. It gives the new codes of its own, and those of the others.
    pub fn absorb(&mut self, other: Self) -> [Vec<u32>; 2] {
        fn join<T>(own: &mut Vec<T>, other: Vec<T>, compare: fn(&T, &T) -> Ordering) -> [Vec<u32>; 2] {
            let mut lists = [std::mem::take(own), other].map(|list| list.into_iter().peekable());
            let mut codes = [Vec::new(), Vec::new()];
            loop {
                let order = match lists.each_mut().map(|list| list.peek()) {
                    [Some(first), Some(second)] => compare(first, second),
                    [Some(_), None] => Ordering::Less,
                    [None, Some(_)] => Ordering::Greater,
                    [None, None] => return codes,
                };
                let mut least = None;
                for (side, _) in [order.is_le(), order.is_ge()].into_iter().enumerate().filter(|own| own.1) {
                    least = lists[side].next();
                    codes[side].push(own.len() as u32);
                }
                own.extend(least);
            }
        }
        match (self, other) {
            (Self::Text(own), Self::Text(other)) => join(own, other, String::cmp),
            (Self::Numbers(own), Self::Numbers(other)) => join(own, other, f64::total_cmp),
            _ => unreachable!("the parts of a column have one type"),
        }
    }
}

impl Merge for Categories {
    fn merge(&mut self, other: Self) {
        self.absorb(other);
    }
}

/// A number as a label or category: `1` rather than `1.0`.
pub fn number_text(value: f64) -> String {
    (value + 0.0).to_string()
}
