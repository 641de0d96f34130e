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
mod gradients;
mod grow;
mod import;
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
mod train;

pub use column::Column;
pub use error::{Error, ErrorKind, Result};
pub use loss::Loss;
pub use model::Model;
pub use monitor::{Monitor, Progress};
pub use options::Options;
pub use query::train::{train, train_with_loss};

#[inline]
fn knob(name: &'static str, default: f64) -> f64 {
    static KNOBS: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::vars().filter_map(|(k, v)| Some((k.strip_prefix("KNOB_")?.to_string(), v.parse().ok()?))).collect()
    });
    KNOBS.iter().find(|(k, _)| k == name).map_or(default, |(_, v)| *v)
}
