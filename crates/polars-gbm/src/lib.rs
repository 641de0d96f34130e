//! The native half of the `polars_gbm` Python package.
//!
//! One library is loaded twice: by Polars as an expression [`plugin`], and by Python as the [`module`] behind `fit`
//! and `Model`. Both describe their work as a [`call`], whose arrays reach the core through the [`bridge`].
//!
//! This crate is compiled without optimisation, so it never looks at single rows.

mod bridge;
mod call;
mod interruptible;
mod module;
mod plugin;
