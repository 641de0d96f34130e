//! A trained model and all that can be done with one: store it, score rows, explain scores, and measure predictions.
//! The options of every function are declared here too.
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

pub mod explain;
pub mod format;
pub mod formula;
pub mod metric;
pub mod model;
pub mod options;
pub mod predict;

pub use options::Options;
pub use predict::Model;
