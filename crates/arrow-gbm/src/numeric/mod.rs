//! What the kernels stand on: portable maths, exact sums, dispatch by instruction set, and the size of a task.

pub(crate) mod math;
pub(crate) mod pages;
pub(crate) mod simd;

/// The fewest rows that are worth a parallel task of a few operations each.
pub(crate) const TASK_ROWS: usize = 1 << 15;

/// The `with_min_len` that keeps a job on one thread unless it has about this many simple operations.
pub(crate) fn grain(operations: usize) -> usize {
    if operations < 20_000 { usize::MAX } else { 1 }
}
