//! The order of one block's rows, in which each leaf's rows form one range.

use std::ops::Range;

use super::leaf_bins::LeafBins;
use super::scratch::MAX_BLOCK_ROWS;
use super::{kernel, portable};

/// Invariant: each leaf's rows are ascending and below [`Self::len`]. Only this type's methods write row numbers.
pub(super) struct RowOrder {
    /// Offsets from the block's first row, grouped by leaf.
    rows: Vec<u16>,
    /// The range of `rows` that each leaf has.
    leaves: Vec<Range<u32>>,
}

impl RowOrder {
    /// Returns an order with no leaves.
    pub fn new(len: usize) -> Self {
        assert!(len <= MAX_BLOCK_ROWS);
        Self { rows: vec![0; len], leaves: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn rows(&self, leaf: usize) -> &[u16] {
        &self.rows[self.leaves[leaf].start as usize..self.leaves[leaf].end as usize]
    }

    /// Returns the number of rows in a leaf, or 0 if the leaf does not exist yet.
    pub fn row_count(&self, leaf: usize) -> usize {
        self.leaves.get(leaf).map_or(0, Range::len)
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        self.rows.iter_mut().enumerate().for_each(|(row, slot)| *slot = row as u16);
        self.set_single_leaf(self.len());
    }

    /// Puts the rows for which `is_sampled` is true in leaf 0, and the other rows in leaf 0 of `others`.
    pub fn reset_to_sample(&mut self, others: &mut Self, is_sampled: impl Fn(usize) -> bool) {
        assert_eq!(self.len(), others.len());
        let mut sampled = 0;
        for row in 0..self.len() {
            (self.rows[sampled], others.rows[row - sampled]) = (row as u16, row as u16);
            sampled += usize::from(is_sampled(row));
        }
        self.set_single_leaf(sampled);
        others.set_single_leaf(self.len() - sampled);
    }

    /// Puts each row in the leaf that `row_leaves` gives it, which must be below `leaf_count`.
    pub fn assign(&mut self, row_leaves: &[u8], leaf_count: usize) {
        assert_eq!(row_leaves.len(), self.len());
        let mut ends = [0_u32; 256];
        row_leaves.iter().for_each(|&leaf| ends[usize::from(leaf)] += 1);
        self.leaves.clear();
        let mut start = 0;
        for end in &mut ends[..leaf_count] {
            self.leaves.push(start..start + *end);
            (*end, start) = (start, start + *end);
        }
        assert_eq!(start as usize, self.len());
        for (row, &leaf) in row_leaves.iter().enumerate() {
            let end = &mut ends[usize::from(leaf)];
            self.rows[*end as usize] = row as u16;
            *end += 1;
        }
    }

    fn set_single_leaf(&mut self, rows: usize) {
        self.leaves.clear();
        self.leaves.push(0..rows as u32);
    }

    /// Splits a leaf by a narrow column, which has a bin for each row of the block. The right side becomes the last
    /// leaf.
    pub fn split_by_bins(&mut self, leaf: usize, bins: &[u8], goes_left: &[bool]) {
        assert_eq!(bins.len(), self.len());
        self.split(leaf, |rows| {
            // SAFETY: by this type's invariant, the rows ascend and are below `self.len()`, which is the length of
            // `bins`.
            let leaf_bins = unsafe { LeafBins::new(rows, bins) };
            kernel::partition_narrow(leaf_bins, goes_left)
        });
    }

    /// Splits a leaf by any test of a row.
    #[inline(always)]
    pub fn split_by(&mut self, leaf: usize, goes_left: impl Fn(u16) -> bool) {
        self.split(leaf, |rows| portable::partition(rows, goes_left));
    }

    /// `partition` must move the left rows to the front, keep both sides in order, and return the number of left rows.
    #[inline(always)]
    fn split(&mut self, leaf: usize, partition: impl FnOnce(&mut [u16]) -> usize) {
        let Range { start, end } = self.leaves[leaf];
        let middle = start + partition(&mut self.rows[start as usize..end as usize]) as u32;
        self.leaves[leaf] = start..middle;
        self.leaves.push(middle..end);
    }
}
