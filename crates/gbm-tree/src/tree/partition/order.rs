//! The order of a stretch of rows, in which each leaf's rows are one range.

use std::ops::Range;

use super::kernel;
use super::scratch::MAX_ROWS;

/// Only this type's methods write row numbers, and each keeps a leaf's rows ascending and below [`Self::len`].
pub(super) struct RowOrder {
    rows: Vec<u16>,
    leaves: Vec<Range<u32>>,
}

/// One leaf's rows beside their column. They ascend, and each is an index into `bins`: kernels need not check them.
pub(super) struct LeafBins<'a> {
    rows: &'a mut [u16],
    bins: &'a [u8],
}

impl<'a> LeafBins<'a> {
    pub fn into_parts(self) -> (&'a mut [u16], &'a [u8]) {
        (self.rows, self.bins)
    }
}

impl RowOrder {
    /// An order with no leaf yet.
    pub fn new(len: usize) -> Self {
        assert!(len <= MAX_ROWS);
        Self { rows: vec![0; len], leaves: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn rows(&self, leaf: usize) -> &[u16] {
        &self.rows[self.leaves[leaf].start as usize..self.leaves[leaf].end as usize]
    }

    /// A leaf that is not there yet has no rows.
    pub fn count(&self, leaf: usize) -> usize {
        self.leaves.get(leaf).map_or(0, Range::len)
    }

    /// Puts every row in leaf 0.
    pub fn reset(&mut self) {
        self.rows.iter_mut().enumerate().for_each(|(row, slot)| *slot = row as u16);
        self.start(self.len());
    }

    /// Puts the rows that pass a test in leaf 0, and the rest in leaf 0 of `others`.
    pub fn reset_to(&mut self, others: &mut Self, chosen: impl Fn(usize) -> bool) {
        assert_eq!(self.len(), others.len());
        let mut kept = 0;
        for row in 0..self.len() {
            (self.rows[kept], others.rows[row - kept]) = (row as u16, row as u16);
            kept += usize::from(chosen(row));
        }
        self.start(kept);
        others.start(self.len() - kept);
    }

    fn start(&mut self, rows: usize) {
        self.leaves.clear();
        self.leaves.push(0..rows as u32);
    }

    /// Splits a leaf by a column of bytes, with one for each row. The rows that go right become the last leaf.
    pub fn split_by_bins(&mut self, leaf: usize, bins: &[u8], left: &[bool]) {
        assert_eq!(bins.len(), self.len());
        self.split(leaf, |rows| kernel::narrow(LeafBins { rows, bins }, left));
    }

    /// Splits a leaf by any test.
    #[inline(always)]
    pub fn split_by(&mut self, leaf: usize, goes_left: impl Fn(u16) -> bool) {
        self.split(leaf, |rows| kernel::partition(rows, goes_left));
    }

    #[inline(always)]
    fn split(&mut self, leaf: usize, partition: impl FnOnce(&mut [u16]) -> usize) {
        let Range { start, end } = self.leaves[leaf];
        let middle = start + partition(&mut self.rows[start as usize..end as usize]) as u32;
        self.leaves[leaf] = start..middle;
        self.leaves.push(middle..end);
    }
}
