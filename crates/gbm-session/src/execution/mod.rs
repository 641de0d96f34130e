//! The settings and the limits with which plans run.

pub mod large_values;
pub mod memory;
pub mod state;
