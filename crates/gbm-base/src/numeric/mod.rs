//! The building blocks of the kernels: portable maths, exact merging, SIMD dispatch, and parallel tasks.

mod exact_sum;
pub mod huge_pages;
pub mod lbfgs;
pub mod math;
mod merge;
pub mod quantile;
pub mod scalar_calls;
pub mod serial_time;
pub mod simd;
pub mod tasks;

pub use exact_sum::ExactSum;
pub use merge::{Merge, MinMax, UnorderedList};
pub use tasks::TASK_ROWS;
