//! What the kernels stand on: portable maths, exact merges, dispatch by instruction set, and parallel tasks.

pub mod crowd;
pub mod math;
mod merge;
pub mod meter;
pub mod pages;
pub mod quantile;
pub mod simd;
pub mod tasks;

pub use merge::{ExactSum, Extent, Merge, Unordered};

/// The fewest rows that are worth a parallel task of a few operations each.
pub const TASK_ROWS: usize = 1 << 15;
