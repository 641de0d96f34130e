//! Gradient boosting on Arrow columns.
//!
//! [`train`] and [`Model::predict`] serve Rust programs, and [`query`] offers every function to query engines.

mod binner;
mod bins;
mod column;
mod describe;
mod error;
mod explain;
mod export;
mod format;
mod gradients;
mod grow;
mod import;
#[cfg(feature = "kernel-benchmarks")]
#[doc(hidden)]
pub mod kernel_benchmarks;
mod limits;
mod loss;
mod math;
mod metric;
mod model;
mod monitor;
mod options;
mod pages;
mod predict;
pub mod query;
mod read;
mod sample;
mod simd;
#[cfg(test)]
mod tests;
mod threads;
mod train;

pub use column::Column;
pub use error::{Error, ErrorKind, Result};
pub use loss::Loss;
pub use model::Model;
pub use monitor::{Monitor, Progress};
pub use options::Options;
pub use query::train::{train, train_with_loss};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
