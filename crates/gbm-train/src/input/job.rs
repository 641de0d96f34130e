//! A request to train: the columns' names and types, the options, and the monitor.

use gbm_base::numeric::tasks;
use gbm_base::{Column, Monitor, Result, threads};
use gbm_model::Model;
use gbm_model::options::CheckedOptions;
use gbm_shard::{LocalShard, RawColumns, Shard};
use gbm_tree::Loss;

use crate::config::TrainConfig;

/// A table with up to this many rows is trained on the caller's thread, unless the option `threads` sets a limit.
const MAX_ROWS_ON_CALLERS_THREAD: usize = 2_048;

/// The name that every engine gives a target that is not a plain column, so that they all write the same model.
pub const COMPUTED_TARGET: &str = "(computed)";

/// Everything that training knows before it asks a shard. Only the names and types of the columns are read.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub target: &'a Column,
    pub features: &'a [Column],
    pub config: &'a TrainConfig,
    /// The model to go on boosting from.
    pub init_model: Option<&'a Model>,
    /// A loss written in Rust, which replaces the objective.
    pub custom_loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
}

/// A job whose rows are all in memory. It owns its columns, so that they can be freed once they are binned.
pub struct InMemoryJob<'a> {
    pub target: Column,
    pub features: Vec<Column>,
    pub options: &'a CheckedOptions,
    pub init_model: Option<&'a Model>,
    pub custom_loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
}

impl InMemoryJob<'_> {
    /// Moves the columns into a local shard, and calls `work` on the threads that the options allow.
    ///
    /// `work` is usually `train` or `cross_validate`.
    pub fn run<T: Send>(self, work: impl FnOnce(Job, &dyn Shard) -> Result<T> + Send) -> Result<T> {
        let Self { target, features, options, init_model, custom_loss, monitor } = self;
        let config = &TrainConfig::parse(options)?;
        let rows = target.len();
        let empty_features: Vec<Column> = features.iter().map(Column::without_rows).collect();
        let job =
            Job { target: &target.without_rows(), features: &empty_features, config, init_model, custom_loss, monitor };
        let shard = LocalShard::new(RawColumns::new(target, features, options), init_model, custom_loss, monitor);
        match config.threads.filter(|&threads| threads < tasks::available_threads()) {
            None if rows <= MAX_ROWS_ON_CALLERS_THREAD => work(job, &shard),
            thread_limit => threads::with_max_threads(thread_limit, || work(job, &shard)),
        }
    }
}
