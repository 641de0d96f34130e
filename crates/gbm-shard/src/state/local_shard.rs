//! The shard whose rows are in this process's memory.
//!
//! Its rows move from `raw` to `usable` when they are read, and from `usable` to `table` when they are binned. At most
//! one of those three fields is filled at a time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gbm_base::data::{ColumnReader, RowMetadata, Rows};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::monitor::check_cancelled;
use gbm_base::threads::lock;
use gbm_base::{Monitor, Result};
use gbm_model::Model;
use gbm_tree::Loss;

use crate::error::out_of_order;
use crate::state::duplicates::{DuplicateStats, SORT_BYTES_PER_ROW, number_copies};
use crate::state::raw_columns::RawColumns;
use crate::state::row_keys::finish_keys;
use crate::state::run::{OutputState, Run, RunId, TreeId, TreeSlot};
use crate::state::table::Table;
use crate::state::usable_rows::UsableRows;

/// Rows in memory, and the runs of boosting on them. It answers each request on all the threads of the current pool.
pub struct LocalShard<'a> {
    /// The model that training continues from.
    pub(crate) init_model: Option<&'a Model>,
    pub(crate) custom_loss: Option<&'a dyn Loss>,
    pub(crate) monitor: &'a dyn Monitor,
    /// If a full row-major copy of a run's bins would be larger than this, only some of the columns are copied.
    pub(crate) max_row_major_bytes: usize,
    pub(crate) raw: Mutex<Option<RawColumns>>,
    pub(crate) usable: Mutex<Option<UsableRows<'a>>>,
    pub(crate) table: Mutex<Option<Arc<Table<'a>>>>,
    pub(crate) runs: Mutex<BTreeMap<RunId, Arc<Run<'a>>>>,
}

impl<'a> LocalShard<'a> {
    /// `init_model` and `custom_loss` must be the training job's. The `monitor` can cancel work, and grants memory.
    pub fn new(
        raw: RawColumns,
        init_model: Option<&'a Model>,
        custom_loss: Option<&'a dyn Loss>,
        monitor: &'a dyn Monitor,
    ) -> Self {
        Self { init_model, custom_loss, raw: Mutex::new(Some(raw)), ..Self::empty(monitor) }
    }

    pub(crate) fn empty(monitor: &'a dyn Monitor) -> Self {
        Self {
            init_model: None,
            custom_loss: None,
            monitor,
            max_row_major_bytes: usize::MAX,
            raw: Mutex::default(),
            usable: Mutex::default(),
            table: Mutex::default(),
            runs: Mutex::default(),
        }
    }

    /// Returns a shard whose rows are already binned.
    pub(crate) fn from_table(table: Table<'a>, monitor: &'a dyn Monitor) -> Self {
        Self { table: Mutex::new(Some(Arc::new(table))), ..Self::empty(monitor) }
    }

    /// Returns the binned table. Its rows are not reordered while the returned `Arc` is alive.
    pub(crate) fn table(&self) -> Result<Arc<Table<'a>>> {
        lock(&self.table).clone().ok_or_else(out_of_order)
    }

    pub(crate) fn run(&self, id: RunId) -> Result<Arc<Run<'a>>> {
        lock(&self.runs).get(&id).cloned().ok_or_else(out_of_order)
    }

    /// Calls `work` with the raw features, the positions of the usable rows in them, and those rows' targets.
    pub(crate) fn with_raw_features<T>(
        &self,
        work: impl FnOnce(&[ColumnReader], &Rows, &RowMetadata) -> Result<T>,
    ) -> Result<T> {
        let usable = lock(&self.usable);
        let UsableRows { raw, row_indices, metadata, .. } = usable.as_ref().ok_or_else(out_of_order)?;
        work(
            &ColumnReader::for_feature_columns(&raw.features)?,
            &Rows::subset_or_all(row_indices, metadata.len()),
            metadata,
        )
    }

    /// Calls `work` with a tree's run, and with the tree's slot and output locked.
    pub(crate) fn with_tree<T>(
        &self,
        tree: TreeId,
        work: impl FnOnce(&Run, &mut TreeSlot, &mut OutputState) -> Result<T>,
    ) -> Result<T> {
        let run = self.run(tree.run)?;
        work(&run, &mut lock(&run.tree_slots[tree.tree_slot]), &mut lock(run.output(tree.output)))
    }

    /// Stores the table of all the shard's rows. If the table has feature hashes, they first become row keys.
    ///
    /// Returns how often rows repeat, or zeros if there are no hashes.
    pub(crate) fn store_table(&self, mut table: Table<'a>) -> Result<DuplicateStats> {
        let mut stats = DuplicateStats::default();
        if let Some(mut keys) = Arc::make_mut(&mut table.metadata).keys.take() {
            let _sort_memory = Reservation::reserve(self.monitor, SORT_BYTES_PER_ROW * keys.len(), Purpose::Rows)?;
            self.check_cancelled()?;
            (table.copy_numbers, stats) = number_copies(&keys, &table);
            finish_keys(&mut keys, &table.metadata.target, &table.copy_numbers);
            Arc::make_mut(&mut table.metadata).keys = Some(keys);
        }
        *lock(&self.table) = Some(Arc::new(table));
        Ok(stats)
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        check_cancelled(self.monitor)
    }
}
