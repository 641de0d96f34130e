//! What training knows about each row apart from its features: the target, weight, offset and group.

use crate::numeric::{huge_pages, math, tasks};

/// The targets, weights, offsets and groups of a set of rows. Each vector has one value per row.
#[derive(Clone, Debug, Default)]
pub struct RowMetadata {
    /// The target value, or the index of the label for a classifier.
    pub target: Vec<f64>,
    /// The row weight, which is above zero.
    pub weight: Option<Vec<f64>>,
    /// The value that is added to the row's raw score.
    pub offset: Option<Vec<f64>>,
    /// The index of the row's group among the sorted groups.
    pub group: Option<Vec<u32>>,
    /// A distinct key for each row, derived from the row's contents and not from its position.
    /// The keys are present only if training samples rows at random.
    pub keys: Option<Vec<u64>>,
}

impl RowMetadata {
    #[inline]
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

    /// Returns the memory that one row uses.
    pub fn row_bytes(&self) -> usize {
        fn value_bytes<T>(values: &Option<Vec<T>>) -> usize {
            if values.is_some() { size_of::<T>() } else { 0 }
        }
        let target_bytes = size_of::<f64>();
        target_bytes
            + value_bytes(&self.weight)
            + value_bytes(&self.offset)
            + value_bytes(&self.group)
            + value_bytes(&self.keys)
    }

    /// Returns a copy of the given rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            target: take_rows(&self.target, rows),
            weight: self.weight.as_ref().map(|weight| take_rows(weight, rows)),
            offset: self.offset.as_ref().map(|offset| take_rows(offset, rows)),
            group: self.group.as_ref().map(|group| take_rows(group, rows)),
            keys: self.keys.as_ref().map(|keys| take_rows(keys, rows)),
        }
    }

    /// Appends the rows of `other`. `total_rows` is the number of rows after the last append.
    pub fn append(&mut self, other: Self, total_rows: usize) {
        fn append_if_present<T>(values: &mut Option<Vec<T>>, other: Option<Vec<T>>, total_rows: usize) {
            if let (Some(values), Some(other)) = (values, other) {
                append_rows(values, other, total_rows);
            }
        }
        append_rows(&mut self.target, other.target, total_rows);
        append_if_present(&mut self.weight, other.weight, total_rows);
        append_if_present(&mut self.offset, other.offset, total_rows);
        append_if_present(&mut self.group, other.group, total_rows);
        append_if_present(&mut self.keys, other.keys, total_rows);
    }

    /// Swaps the two rows of each pair.
    pub fn swap(&mut self, pairs: &[[u32; 2]]) {
        self.weight
            .iter_mut()
            .chain(&mut self.offset)
            .chain([&mut self.target])
            .for_each(|values| swap_rows(values, pairs));
        self.group.iter_mut().for_each(|group| swap_rows(group, pairs));
        self.keys.iter_mut().for_each(|keys| swap_rows(keys, pairs));
    }

    /// Returns a pseudo-random number that depends only on the row's key and on `seed`.
    #[inline]
    pub fn row_hash(&self, row: usize, seed: u64) -> u64 {
        math::mix(seed.wrapping_add(self.keys.as_ref().map_or(0, |keys| keys[row])))
    }
}

/// Returns the values on the given rows.
pub fn take_rows<T: Copy + Default + Send + Sync>(values: &[T], rows: &[u32]) -> Vec<T> {
    tasks::collect(rows.len(), |index| values[rows[index] as usize])
}

/// Appends `other` to `values`. It reserves exactly `total_rows` values, so that repeated appends waste no memory.
pub fn append_rows<T>(values: &mut Vec<T>, other: Vec<T>, total_rows: usize) {
    if !other.is_empty() {
        if values.capacity() < total_rows {
            values.reserve_exact(total_rows - values.len());
            huge_pages::advise_huge_pages(values);
        }
        values.extend(other);
    }
}

/// Swaps the values of the two rows of each pair. It does nothing if `values` is empty.
pub fn swap_rows<T>(values: &mut [T], pairs: &[[u32; 2]]) {
    if !values.is_empty() {
        pairs.iter().for_each(|&[first, second]| values.swap(first as usize, second as usize));
    }
}
