//! The input of a partition kernel, with the guarantee that lets the kernel skip bounds checks.

/// One leaf's rows in a block, and the block's bins in a narrow column. The rows ascend, and each is an index into
/// `bins`.
pub(super) struct LeafBins<'a> {
    rows: &'a mut [u16],
    bins: &'a [u8],
}

impl<'a> LeafBins<'a> {
    /// # Safety
    /// `rows` must be strictly ascending, and every row must be less than the length of `bins`.
    #[inline(always)]
    pub unsafe fn new(rows: &'a mut [u16], bins: &'a [u8]) -> Self {
        Self { rows, bins }
    }

    pub fn into_parts(self) -> (&'a mut [u16], &'a [u8]) {
        (self.rows, self.bins)
    }
}
