//! Checks a job and its rows, decides what is to be learned, and has the shard bin the rows.
//!
//! [`bin_dataset()`] does all of that, and returns the [`BinnedDataset`] that every later stage reads.

mod bin_dataset;
mod bins;
mod conflicts;
mod dataset;
mod duplicates;
mod extreme_target;
mod features;
mod gap;
mod ids;
mod job;
mod loss_stats;
pub mod misread;
mod objective;
mod task;
mod time;
mod untidy_labels;
mod values;
mod vocabulary;

pub(crate) use bin_dataset::{Purpose, bin_dataset};
pub(crate) use dataset::BinnedDataset;
pub(crate) use ids::{MIN_IDS, MIN_ROWS_PER_ID, is_named_as_id};
pub use job::{COMPUTED_TARGET, InMemoryJob, Job};
pub(crate) use loss_stats::LossStats;
pub(crate) use task::ClassWeighting;
pub(crate) use time::{TimeAxis, TimeFeature, TimeUnit};
pub(crate) use vocabulary::MIN_TERM_ROWS;
