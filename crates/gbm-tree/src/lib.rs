//! The kernels of training: losses and their gradients, binning, histograms, split search, and the growth of one tree.
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

pub mod binning;
pub mod loss;
pub mod tree;

pub use loss::Loss;
