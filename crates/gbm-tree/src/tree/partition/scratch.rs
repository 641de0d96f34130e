//! The memory that a thread works in while it partitions rows.

use std::cell::RefCell;

/// The maximum number of rows in a block.
pub(super) const MAX_BLOCK_ROWS: usize = 1 << 15;

/// One thread's buffers. A buffer is longer than its contents wherever a vector operation may run past their end.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Scratch {
    /// The rows that go right, until they are copied back after the left rows.
    pub right_rows: Vec<u16>,
    /// A bit for each row of the block, which is set if the row's bin goes left.
    pub block_bits: Vec<u64>,
    /// A bit for each row of the leaf, which is set if the row goes left.
    pub sides: Vec<u16>,
    /// The bin of each row of the leaf.
    pub bins: Vec<u8>,
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        right_rows: vec![0; MAX_BLOCK_ROWS + 32],
        block_bits: vec![0; MAX_BLOCK_ROWS / 64 + 16],
        sides: vec![0; MAX_BLOCK_ROWS / 16],
        bins: vec![0; MAX_BLOCK_ROWS],
    });
}
