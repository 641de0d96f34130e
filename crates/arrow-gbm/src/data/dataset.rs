//! A set of usable rows, with the target, weight, offset and group of each.

use rayon::prelude::*;

use super::Rows;
use crate::numeric::{TASK_ROWS, math};

#[derive(Clone, Debug, Default)]
pub(crate) struct Dataset {
    /// Where the rows are in the call's columns. `None` means all of them.
    pub picked: Option<Vec<u32>>,
    /// The value, or the label's index for a classifier.
    pub target: Vec<f64>,
    /// Above zero.
    pub weight: Option<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
    /// Each group's place among the sorted groups.
    pub group: Option<Vec<u32>>,
    /// Distinct numbers that follow from the rows' contents, not their positions. Present where rows are drawn at random.
    pub ranks: Option<Vec<u32>>,
}

impl Dataset {
    pub fn len(&self) -> usize {
        self.target.len()
    }

    pub fn rows(&self) -> Rows<'_> {
        self.picked.as_deref().map_or(Rows::Range(0..self.len()), Rows::Picked)
    }

    #[inline]
    pub fn weight_of(&self, row: usize) -> f64 {
        self.weight.as_ref().map_or(1.0, |weight| weight[row])
    }

    #[inline]
    pub fn offset_of(&self, row: usize) -> f64 {
        self.offset.as_ref().map_or(0.0, |offset| offset[row])
    }

    pub fn total_weight(&self) -> f64 {
        if self.weight.is_some() { self.sum(|_| 1.0) } else { self.len() as f64 }
    }

    /// The weighted sum of a term of each row, whatever their order.
    pub fn sum(&self, term: impl Fn(usize) -> f64 + Sync) -> f64 {
        math::sum_of(self.len(), |row| self.weight_of(row) * term(row))
    }

    /// The rows that pass a test.
    pub fn subset(&self, keep: impl Fn(usize) -> bool + Sync) -> Self {
        fn pick<T: Copy + Send + Sync>(values: &[T], kept: &[u32]) -> Vec<T> {
            kept.par_iter().with_min_len(TASK_ROWS).map(|&row| values[row as usize]).collect()
        }
        let all = (0..self.len() as u32).into_par_iter().with_min_len(TASK_ROWS);
        let kept: Vec<u32> = all.filter(|&row| keep(row as usize)).collect();
        Self {
            target: pick(&self.target, &kept),
            weight: self.weight.as_ref().map(|weight| pick(weight, &kept)),
            offset: self.offset.as_ref().map(|offset| pick(offset, &kept)),
            group: self.group.as_ref().map(|group| pick(group, &kept)),
            ranks: self.ranks.as_ref().map(|ranks| pick(ranks, &kept)),
            picked: Some(self.picked.as_ref().map(|picked| pick(picked, &kept)).unwrap_or(kept)),
        }
    }

    /// A number for each row that looks random, and differs with `seed`.
    #[inline]
    pub fn row_hash(&self, row: usize, seed: u64) -> u64 {
        math::mix(seed.wrapping_add(self.ranks.as_ref().map_or(0, |ranks| ranks[row].into())))
    }
}
