//! Sums a leaf's gradients by bin. The sums are integers, so no order of rows or threads changes them.

mod builder;
mod by_column;
mod cumulative;
mod partial;
mod passes;
mod pool;
mod queue;
mod sums;
mod sweep;

pub use builder::HistogramBuilder;
pub use cumulative::Histogram;
pub(super) use cumulative::{Cumulative, CumulativeHistogram, Form};
pub use partial::LeafRows;
pub(super) use pool::HistogramPool;
