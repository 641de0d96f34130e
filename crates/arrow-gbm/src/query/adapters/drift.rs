//! The accumulator behind `drift`, for an engine that passes an aggregate its rows a batch at a time.

pub use crate::query::functions::drift::Drift;
