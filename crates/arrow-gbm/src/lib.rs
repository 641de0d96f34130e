//! Gradient boosting on Arrow columns.
//!
//! [`train`] and [`Model::predict`] serve Rust programs, and [`query`] offers every function to query engines.

mod binner;
mod column;
mod describe;
mod error;
mod explain;
mod export;
mod import;
mod limits;
mod loss;
mod math;
mod metric;
mod model;
mod monitor;
mod options;
mod predict;
pub mod query;
mod read;
mod simd;
#[cfg(test)]
mod tests;
mod train;

pub use column::Column;
pub use error::{Error, ErrorKind, Result};
pub use loss::Loss;
pub use model::Model;
pub use monitor::{Monitor, Progress};
pub use options::Options;
pub use query::train::{train, train_with_loss};
