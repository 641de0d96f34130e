//! What the kernels stand on: portable maths, exact merges, dispatch by instruction set, and parallel tasks.

pub(crate) mod crowd;
pub(crate) mod math;
mod merge;
pub(crate) mod meter;
pub(crate) mod pages;
pub(crate) mod quantile;
pub(crate) mod simd;
pub(crate) mod tasks;

pub(crate) use merge::{ExactSum, Extent, Merge, Unordered, merge_fields};

/// The fewest rows that are worth a parallel task of a few operations each.
pub(crate) const TASK_ROWS: usize = 1 << 15;
