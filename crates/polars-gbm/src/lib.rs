//! The native half of the `polars_gbm` Python package.
//!
//! One library is loaded twice: by Polars as an expression [`plugin`], and by Python as the [`module`] behind `fit`
//! and `Model`. Both describe their work as a [`call`], whose arrays reach the core through the [`bridge`].
//!
//! Wheels compile most of Polars without optimisation, so this crate passes whole arrays. It looks at a row only
//! where that is one of Python's [`objects`], for the [`scorer`].

mod bridge;
mod call;
mod fit;
mod fork;
mod interruptible;
mod model_file;
mod module;
mod objects;
mod plugin;
mod scorer;
mod threads;
