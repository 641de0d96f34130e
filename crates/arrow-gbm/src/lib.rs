//! Gradient boosting on Arrow columns.
//!
//! [`train`] and [`Model::predict`] serve Rust programs, and [`query`] offers every function to query engines.
//! The work is done by the `gbm-*` crates that this one depends on.
#![warn(missing_docs)]

mod api;
#[cfg(feature = "kernel-benchmarks")]
#[doc(hidden)]
pub mod kernel_benchmarks;
pub mod query;
#[cfg(test)]
mod tests;

pub use api::{Model, train, train_with_loss};
pub use gbm_base::{Column, Error, ErrorKind, Message, Messages, Monitor, Progress, Result, ScoredRows, Value};
pub use gbm_model::Options;
pub use gbm_tree::Loss;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Manual;
