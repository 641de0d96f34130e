//! Builds histograms: the sums of a leaf's gradients, hessians and rows in each bin of each column.
//!
//! The sums are integers, so they do not depend on the order of the rows or on the number of threads.
//!
//! - [`builder`] is the entry point. It shares the work among threads through a [`queue`], or else through a [`sweep`]
//!   if some narrow columns have no row-major copy.
//! - Each thread adds rows to a [`partial`] histogram, with the inner loops of [`by_row`] or [`by_column`].
//! - [`finish`] merges the partial histograms into the [`cumulative`] form that the split search reads.
//! - The [`pool`] limits the memory of the histograms that a growing tree holds.

mod builder;
mod by_column;
mod by_row;
mod cumulative;
mod finish;
mod partial;
mod pool;
mod queue;
mod sums;
mod sweep;

pub use builder::HistogramBuilder;
pub use cumulative::Histogram;
pub(super) use cumulative::{CumulativeHistogram, HistogramView, RunningTotals};
pub use partial::LeafRows;
pub(super) use pool::HistogramPool;
