//! The settings and the safeguards with which plans run.

pub mod memory;
pub mod safeguards;
pub mod state;
