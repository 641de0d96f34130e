//! The memory that a thread works in while it partitions rows.

use std::cell::RefCell;

/// Row numbers are below this.
pub(super) const MAX_ROWS: usize = 1 << 15;

/// What a thread needs while it partitions rows. Each part is longer than its contents by what a vector may overrun.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Scratch {
    /// The rows that go right.
    pub spare: Vec<u16>,
    /// The side of each row of the column, and of each row of the leaf.
    pub bits: Vec<u64>,
    pub sides: Vec<u16>,
    /// The bin of each row of the leaf.
    pub bins: Vec<u8>,
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        spare: vec![0; MAX_ROWS + 32],
        bits: vec![0; MAX_ROWS / 64 + 16],
        sides: vec![0; MAX_ROWS / 16],
        bins: vec![0; MAX_ROWS],
    });
}
