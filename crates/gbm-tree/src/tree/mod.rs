//! Grows one tree from binned rows and their gradients.
//!
//! Two modules run on each shard, beside the rows. The `partition` keeps the rows of each leaf together, and
//! `histogram` sums their gradients by bin.
//!
//! The other modules see only those sums. The `grower` chooses which leaves to split, and the `finder` searches
//! every column for each leaf's best `split`. When the tree's `structure` is complete, `leaves` computes the leaf
//! values.
//!
//! `step_function` builds a tree in a different way, from a known value for each bin of one column.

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
mod step_function;
mod structure;

pub use constraints::Constraints;
pub use grower::{Scheduling, TreeGrower, TreeSpec};
pub use histogram::{Histogram, HistogramBuilder, LeafRows};
#[cfg(feature = "kernel-benchmarks")]
pub use kernel_benchmarks::{Report, time_kernels};
pub use leaves::{LeafEstimator, LeafSums};
pub use params::{GrowPolicy, TreeParams};
pub use partition::{BinSplit, Partition};
pub use step_function::StepFunction;
pub use structure::TreeStructure;
