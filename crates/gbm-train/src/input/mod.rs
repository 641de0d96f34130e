//! Checks a job and its rows, decides what is to be learned, and has the shard bin the rows.
//!
//! [`bin_dataset()`] does all of that, and returns the [`BinnedDataset`] that every later stage reads.

mod bin_dataset;
mod bins;
mod conflicts;
mod dataset;
mod duplicates;
mod features;
mod job;
mod loss_stats;
pub mod misread;
mod objective;
mod task;
mod untidy_labels;
mod values;
mod vocabulary;

pub(crate) use bin_dataset::{Purpose, bin_dataset};
pub(crate) use dataset::BinnedDataset;
pub use job::{InMemoryJob, Job};
pub(crate) use loss_stats::LossStats;
pub(crate) use task::ClassWeighting;
pub(crate) use vocabulary::MIN_TERM_ROWS;
