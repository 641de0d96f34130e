//! The building blocks of the kernels: portable maths, exact merging, SIMD dispatch, and parallel tasks.

// RENAME scalar_calls
pub mod crowd;
mod exact_sum;
pub mod math;
mod merge;
// RENAME serial_time
pub mod meter;
// RENAME huge_pages
pub mod pages;
pub mod quantile;
pub mod simd;
pub mod tasks;

pub use exact_sum::ExactSum;
pub use merge::{Extent, Merge, Unordered};
pub use tasks::TASK_ROWS;
