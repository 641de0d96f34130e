//! A trained model, and the code that stores it, predicts with it, explains its scores and evaluates its predictions.
//! The options of every function are also declared here.
//!
//! This crate is a part of `arrow-gbm`. Programs should depend on `arrow-gbm`, because any release may change this
//! crate.

pub mod explain;
pub mod format;
pub mod formula;
pub mod metric;
pub mod model;
pub mod options;
pub mod predict;

pub use options::Options;
pub use predict::Model;
