//! Gradient boosting on Arrow columns.
//!
//! [`train`] and [`Model::predict`] serve Rust programs, and [`query`] offers every function to query engines.

// Imports run one way, in the order of `LAYERS` in `tests/layers.rs`.
mod binning;
mod data;
mod error;
mod explain;
mod forecast;
mod formula;
mod io;
#[cfg(feature = "kernel-benchmarks")]
#[doc(hidden)]
pub mod kernel_benchmarks;
mod limits;
mod loss;
mod memory;
mod metric;
mod model;
mod monitor;
mod numeric;
mod options;
mod predict;
pub mod query;
mod shard;
#[cfg(test)]
mod tests;
mod threads;
mod train;
mod tree;

pub use data::{Column, Value};
pub use error::{Error, ErrorKind, Result};
pub use loss::Loss;
pub use monitor::{Message, Messages, Monitor, Progress, ScoredRows};
pub use options::Options;
pub use predict::Model;
pub use query::train::{train, train_with_loss};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Manual;
