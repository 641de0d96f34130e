//! The query functions, described so that an engine can offer them all without knowing any of them.
//!
//! An adapter lists [`functions()`], gathers each call's columns into [`Arguments`], and passes the result on.
//! Defaults, NULL rules, result types and messages are decided here, so every engine agrees on them.

// The machinery that runs a function.
mod arguments;
mod batch;
mod function;
mod inputs;
mod models;
mod registry;
mod results;
mod scalar;
pub(crate) mod single_model;

// The functions themselves.
pub(crate) mod functions;

// What only the adapters of this workspace use.
mod adapters;

#[doc(hidden)]
pub use adapters::{direct, drift, feature_rules, large};
pub use arguments::Arguments;
pub use function::{Function, Parameter};
pub use gbm_model::options::OptionSpec;
pub use registry::{function, functions};
