//! Sums a leaf's gradients by bin. The sums are integers, so no order of rows or threads changes them.

mod builder;
mod cumulative;
mod partial;
mod sums;

pub(super) use builder::HistogramBuilder;
pub(super) use cumulative::{Cumulative, CumulativeHistogram, Form, Histogram};
pub(super) use partial::LeafRows;
