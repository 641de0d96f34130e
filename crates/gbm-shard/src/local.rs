//! The shard whose rows are in this process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gbm_base::monitor::check_cancelled;
use gbm_base::threads::lock;
use gbm_base::{Monitor, Result};
use gbm_model::Model;
use gbm_tree::Loss;

use crate::read::Usable;
use crate::run::{Run, RunId};
use crate::table::Table;
use crate::{RawColumns, Request, out_of_turn};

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

    pub fn ask<R: Request>(&self, request: &R) -> Result<R::Answer> {
        request.answer(self)
    }
}
