//! Grows one tree from binned rows and their gradients.
//!
//! Beside the rows, a [`partition`] keeps those of each leaf together, and a [`histogram`] sums them. The rest sees only
//! sums: the [`grower`] chooses which leaves to split, the [`finder`] searches for each one's best [`split`], and when
//! the [`structure`] is whole, [`leaves`] gives it values. A [`staircase`] is a tree whose values are known beforehand.

mod constraints;
mod finder;
mod grower;
mod histogram;
#[cfg(feature = "kernel-benchmarks")]
mod kernel_benchmarks;
mod leaves;
mod node;
mod params;
mod partition;
mod split;
mod staircase;
mod structure;

pub use constraints::Constraints;
pub use grower::{TreeGrower, TreeSpec};
pub use histogram::{Histogram, HistogramBuilder, LeafRows};
#[cfg(feature = "kernel-benchmarks")]
pub use kernel_benchmarks::Report;
pub use kernel_benchmarks::time_kernels;
pub use leaves::{LeafEstimator, LeafSums};
pub use params::TreeParams;
pub use partition::{BinSplit, Partition};
pub use staircase::Staircase;
pub use structure::TreeStructure;
