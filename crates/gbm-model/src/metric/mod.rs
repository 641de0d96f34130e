//! Evaluation metrics, which compare predictions with targets. The input is plain slices, in [`MetricRows`].
//!
//! The order of the rows never changes a bit of a result. A metric that is undefined on the rows evaluates to `None`.
//!
//! To add a metric, declare it in `kind.rs`, and compute it in `regression.rs` or `classification.rs`. A metric that
//! belongs to neither gets a file of its own, and an arm in `evaluate.rs`.

mod classification;
pub mod curves;
mod domain;
mod evaluate;
mod kind;
mod params;
mod ranking;
mod regression;
mod rows;
mod stability;
mod survival;
#[cfg(test)]
mod tests;

pub use kind::Metric;
pub use params::MetricParams;
pub use rows::{MetricRows, OwnedMetricRows};
pub use stability::ObservedCounts;
