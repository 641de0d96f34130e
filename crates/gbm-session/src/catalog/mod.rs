//! The tables and models that a statement can see.

pub mod catalogs;
mod listed;
pub mod models;
pub mod open;
