//! The native half of the `polars_gbm` Python package.
//!
//! The library is loaded twice: by Polars as an expression [`plugin`], and by Python as the [`module`] behind `fit`
//! and `Model`. Both describe their work as a [`call`], whose arrays reach the core through the [`bridge`].
//!
//! Wheels compile most of Polars without optimisation, so this crate passes whole arrays and never loops over them in
//! Polars. It reads single rows only when they are Python [`objects`] that the [`scorer`] was given.

mod bridge;
mod call;
mod columns;
mod errors;
mod fit;
mod fork;
mod interruptible;
mod model_file;
mod module;
mod objects;
mod plugin;
mod scorer;
mod sparse;
mod threads;
