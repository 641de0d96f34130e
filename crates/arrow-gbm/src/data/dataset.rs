//! A set of usable rows, with the target, weight, offset and group of each.

use crate::numeric::{math, tasks};

#[derive(Clone, Debug, Default)]
pub(crate) struct Dataset {
    /// The value, or the label's index for a classifier.
    pub target: Vec<f64>,
    /// Above zero.
    pub weight: Option<Vec<f64>>,
    pub offset: Option<Vec<f64>>,
    /// Each group's place among the sorted groups.
    pub group: Option<Vec<u32>>,
    /// Distinct numbers that follow from the rows' contents, not their positions. Present where rows are drawn at random.
    pub keys: Option<Vec<u64>>,
}

impl Dataset {
    pub fn len(&self) -> usize {
        self.target.len()
    }

    #[inline]
    pub fn weight_of(&self, row: usize) -> f64 {
        self.weight.as_ref().map_or(1.0, |weight| weight[row])
    }

    #[inline]
    pub fn offset_of(&self, row: usize) -> f64 {
        self.offset.as_ref().map_or(0.0, |offset| offset[row])
    }

    /// The memory that each row takes.
    pub fn row_bytes(&self) -> usize {
        let wide = [self.weight.is_some(), self.offset.is_some(), self.keys.is_some()];
        8 + 8 * wide.into_iter().filter(|&present| present).count() + 4 * usize::from(self.group.is_some())
    }

    /// A copy of some rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            target: take(&self.target, rows),
            weight: self.weight.as_ref().map(|weight| take(weight, rows)),
            offset: self.offset.as_ref().map(|offset| take(offset, rows)),
            group: self.group.as_ref().map(|group| take(group, rows)),
            keys: self.keys.as_ref().map(|keys| take(keys, rows)),
        }
    }

    /// A number for each row that looks random, and differs with `seed`.
    #[inline]
    pub fn row_hash(&self, row: usize, seed: u64) -> u64 {
        math::mix(seed.wrapping_add(self.keys.as_ref().map_or(0, |keys| keys[row])))
    }
}

/// The values on some rows.
pub(crate) fn take<T: Copy + Default + Send + Sync>(values: &[T], rows: &[u32]) -> Vec<T> {
    tasks::collect(rows.len(), |index| values[rows[index] as usize])
}
