//! Grows one tree from binned rows and their gradients.
//!
//! The `grower` chooses which leaves to split, and a `finder` gives it each leaf's best `split`. When the tree's
//! `structure` is complete, `leaves` computes the leaf values. There are two learners, each with its own finder:
//!
//! - The `sampled` learner tries a few random thresholds on a sample of the rows. Training uses it by default.
//! - The `exact` learner tries every threshold. On each shard, the `partition` keeps the rows of each leaf together,
//!   and `histogram` sums their gradients by bin.
//!
//! `step_function` builds a tree in a different way, from a known value for each bin of one column.
//! `vector_leaves` turns one tree into a tree for each label of a classifier.

mod constraints;
mod exact;
mod finder;
mod grower;
mod histogram;
#[cfg(feature = "kernel-benchmarks")]
mod kernel_benchmarks;
mod leaves;
mod node;
mod params;
mod partition;
pub mod sampled;
mod split;
mod step_function;
mod structure;
mod vector_leaves;

pub use constraints::Constraints;
pub use exact::{ExactLearner, Scheduling};
pub use finder::TreeSpec;
pub use histogram::{Histogram, HistogramBuilder, LeafRows};
#[cfg(feature = "kernel-benchmarks")]
pub use kernel_benchmarks::{Report, time_kernels};
pub use leaves::{LeafEstimator, LeafSums};
pub use params::{GrowPolicy, TreeParams};
pub use partition::{BinSplit, Partition};
pub use step_function::{StepFunction, StepTree};
pub use structure::TreeStructure;
pub use vector_leaves::{PrunedTree, prune_for_each_label};
