//! A request for a model.

use gbm_base::numeric::tasks;
use gbm_base::{Column, Monitor, Result, threads};
use gbm_model::Model;
use gbm_model::options::Settings;
use gbm_model::options::declared::*;
use gbm_shard::{LocalShard, RawColumns};
use gbm_tree::Loss;

use crate::effort::Effort;

/// All that training knows before it asks a shard. Of the columns, it reads only the names and types.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub target: &'a Column,
    pub features: &'a [Column],
    pub settings: &'a Settings,
    pub init: Option<&'a Model>,
    pub loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
}

impl Job<'_> {
    /// An exposure is an offset too.
    pub fn has_offset(&self) -> bool {
        self.settings.has(OFFSET) || self.settings.has(EXPOSURE)
    }

    /// Whether the options call for a holdout where no rows are marked as one.
    pub(crate) fn carves(&self) -> bool {
        let has = |option| self.settings.has(option);
        !has(N_TREES)
            || has(EARLY_STOPPING)
            || has(VALIDATION_FRACTION)
            || Effort::of(self.settings).is_some_and(Effort::searches)
    }

    /// Puts the columns in a shard, and works on it with the threads that the options ask for.
    pub fn in_process<T: Send>(
        (target, features): (Column, Vec<Column>),
        settings: &Settings,
        (init, loss): (Option<&Model>, Option<&dyn Loss>),
        monitor: &dyn Monitor,
        work: impl FnOnce(Job, &LocalShard) -> Result<T> + Send,
    ) -> Result<T> {
        let (rows, emptied) = (target.len(), features.iter().map(Column::emptied).collect::<Vec<_>>());
        let job = Job { target: &target.emptied(), features: &emptied, settings, init, loss, monitor };
        let shard = LocalShard::new(RawColumns::new(target, features, settings), init, loss, monitor);
        match settings.count(THREADS).filter(|&threads| threads < tasks::threads()) {
            None if rows <= 2_048 => work(job, &shard),
            fewer => threads::within(fewer, || work(job, &shard)),
        }
    }
}
