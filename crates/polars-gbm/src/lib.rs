//! The native half of the `polars_gbm` Python package.
//!
//! One library is loaded twice: by Polars as an expression [`plugin`], and by Python as the [`module`] behind `fit`
//! and `Model`. Both describe their work as a [`call`], whose arrays reach the core through the [`bridge`].
//!
//! Wheels compile most of Polars without optimisation, so this crate passes whole arrays and never looks at a row.

mod bridge;
mod call;
mod fit;
mod interruptible;
mod model_file;
mod module;
mod plugin;
mod threads;
