//! A set of usable rows, with the target, weight, offset and group of each.

use crate::numeric::{math, pages, tasks};

#[derive(Clone, Debug, Default)]
pub struct Dataset {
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

    /// Adds later rows, of which there will be `total` in the end.
    pub fn append(&mut self, later: Self, total: usize) {
        fn optional<T>(own: &mut Option<Vec<T>>, later: Option<Vec<T>>, total: usize) {
            own.iter_mut().zip(later).for_each(|(own, later)| append(own, later, total));
        }
        append(&mut self.target, later.target, total);
        optional(&mut self.weight, later.weight, total);
        optional(&mut self.offset, later.offset, total);
        optional(&mut self.group, later.group, total);
        optional(&mut self.keys, later.keys, total);
    }

    /// Exchanges the rows of each pair.
    pub fn swap(&mut self, pairs: &[[u32; 2]]) {
        self.weight.iter_mut().chain(&mut self.offset).chain([&mut self.target]).for_each(|own| swap(own, pairs));
        self.group.iter_mut().for_each(|group| swap(group, pairs));
        self.keys.iter_mut().for_each(|keys| swap(keys, pairs));
    }

    /// A number for each row that looks random, and differs with `seed`.
    #[inline]
    pub fn row_hash(&self, row: usize, seed: u64) -> u64 {
        math::mix(seed.wrapping_add(self.keys.as_ref().map_or(0, |keys| keys[row])))
    }
}

/// The values on some rows.
pub fn take<T: Copy + Default + Send + Sync>(values: &[T], rows: &[u32]) -> Vec<T> {
    tasks::collect(rows.len(), |index| values[rows[index] as usize])
}

/// Adds later values, and takes no more memory than the `total` will need.
pub fn append<T>(values: &mut Vec<T>, later: Vec<T>, total: usize) {
    if !later.is_empty() {
        if values.capacity() < total {
            values.reserve_exact(total - values.len());
            pages::prefer_huge(values);
        }
        values.extend(later);
    }
}

/// Exchanges the values of each pair of rows, unless there are no values.
pub fn swap<T>(values: &mut [T], pairs: &[[u32; 2]]) {
    if !values.is_empty() {
        pairs.iter().for_each(|&[first, second]| values.swap(first as usize, second as usize));
    }
}
