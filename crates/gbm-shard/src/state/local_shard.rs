//! The shard whose rows are in this process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gbm_base::data::{Dataset, Rows, Source};
use gbm_base::monitor::check_cancelled;
use gbm_base::threads::lock;
use gbm_base::{Monitor, Result};
use gbm_model::Model;
use gbm_tree::Loss;

use crate::error::out_of_turn;
use crate::state::raw_columns::RawColumns;
use crate::state::run::{Output, Run, RunId, TreeId, TreeSlot};
use crate::state::table::Table;
use crate::state::usable_rows::Usable;

pub struct LocalShard<'a> {
    pub init: Option<&'a Model>,
    pub loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
    /// If a copy of a run's bins by row would take more than this, only part of it is made.
    pub(crate) most_bytes_by_row: usize,
    /// Until they are read, and then until they are binned.
    pub raw: Mutex<Option<RawColumns>>,
    pub usable: Mutex<Option<Usable<'a>>>,
    pub table: Mutex<Option<Arc<Table<'a>>>>,
    pub runs: Mutex<BTreeMap<RunId, Arc<Run<'a>>>>,
}

impl<'a> LocalShard<'a> {
    /// `init` and `loss` are the job's. The `monitor` can stop the shard's work, and grants its memory.
    pub fn new(raw: RawColumns, init: Option<&'a Model>, loss: Option<&'a dyn Loss>, monitor: &'a dyn Monitor) -> Self {
        Self { init, loss, raw: Some(raw).into(), ..Self::empty(monitor) }
    }

    pub fn empty(monitor: &'a dyn Monitor) -> Self {
        let (init, loss, raw, usable, table, runs) = Default::default();
        Self { init, loss, monitor, most_bytes_by_row: usize::MAX, raw, usable, table, runs }
    }

    /// A shard of rows that are binned already.
    pub(crate) fn of_table(table: Table<'a>, monitor: &'a dyn Monitor) -> Self {
        Self { table: Some(Arc::new(table)).into(), ..Self::empty(monitor) }
    }

    /// Its rows keep their order for as long as this is held.
    pub fn table(&self) -> Result<Arc<Table<'a>>> {
        lock(&self.table).clone().ok_or_else(out_of_turn)
    }

    pub fn run(&self, id: RunId) -> Result<Arc<Run<'a>>> {
        lock(&self.runs).get(&id).cloned().ok_or_else(out_of_turn)
    }

    pub fn check_cancelled(&self) -> Result<()> {
        check_cancelled(self.monitor)
    }
}
impl LocalShard<'_> {
    /// Works on the features of the usable rows, before they are binned.
    pub(crate) fn with_features<T>(&self, work: impl FnOnce(&[Source], &Rows, &Dataset) -> Result<T>) -> Result<T> {
        let usable = lock(&self.usable);
        let Usable { raw, picked, dataset, .. } = usable.as_ref().ok_or_else(out_of_turn)?;
        work(&Source::features(&raw.features)?, &Rows::of(picked, dataset.len()), dataset)
    }
}

impl LocalShard<'_> {
    pub(crate) fn with_tree<T>(
        &self,
        tree: TreeId,
        work: impl FnOnce(&Run, &mut TreeSlot, &mut Output) -> Result<T>,
    ) -> Result<T> {
        let run = self.run(tree.run)?;
        work(&run, &mut lock(&run.tree_slots[tree.tree_slot]), &mut lock(&run.outputs[tree.output]))
    }
}
