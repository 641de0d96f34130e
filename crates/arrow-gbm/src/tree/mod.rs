//! Grows one tree from binned rows and their gradients.
//!
//! The [`grower`] has a [`histogram`] built for a leaf, finds its best [`split`], and has the [`partition`] move its
//! rows. When the [`structure`] is whole, [`leaves`] gives it values.

mod constraints;
mod grower;
mod histogram;
#[cfg(feature = "kernel-benchmarks")]
mod kernel_benchmarks;
mod leaves;
mod params;
mod partition;
mod split;
mod structure;

pub(crate) use constraints::Constraints;
pub(crate) use grower::TreeGrower;
#[cfg(feature = "kernel-benchmarks")]
pub(crate) use kernel_benchmarks::time_kernels;
pub(crate) use leaves::LeafEstimator;
pub(crate) use params::TreeParams;
pub(crate) use partition::{BinSplit, Partition};
