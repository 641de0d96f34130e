//! The tables and models that a statement can see.

pub mod catalogs;
pub mod computed_features;
mod listed;
pub mod models;
pub mod open;
