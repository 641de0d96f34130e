//! The shard whose rows are in this process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::read::Usable;
use super::run::{Run, RunId};
use super::table::Table;
use super::{RawColumns, Request, Shard, out_of_turn};
use crate::monitor::proceed;
use crate::threads::lock;
use crate::{Loss, Model, Monitor, Result};

pub(crate) struct LocalShard<'a> {
    pub(super) init: Option<&'a Model>,
    pub(super) loss: Option<&'a dyn Loss>,
    pub(super) monitor: &'a dyn Monitor,
    /// If a copy of a run's bins by row would take more than this, only part of it is made.
    pub(super) most_bytes_by_row: usize,
    /// Until they are read, and then until they are binned.
    pub(super) raw: Mutex<Option<RawColumns>>,
    pub(super) usable: Mutex<Option<Usable<'a>>>,
    pub(super) table: Mutex<Option<Arc<Table<'a>>>>,
    pub(super) runs: Mutex<BTreeMap<RunId, Arc<Run<'a>>>>,
}

impl<'a> LocalShard<'a> {
    /// `init` and `loss` are the job's. The `monitor` can stop the shard's work, and grants its memory.
    pub fn new(raw: RawColumns, init: Option<&'a Model>, loss: Option<&'a dyn Loss>, monitor: &'a dyn Monitor) -> Self {
        Self { init, loss, raw: Some(raw).into(), ..Self::empty(monitor) }
    }

    pub(super) fn empty(monitor: &'a dyn Monitor) -> Self {
        let (init, loss, raw, usable, table, runs) = Default::default();
        Self { init, loss, monitor, most_bytes_by_row: usize::MAX, raw, usable, table, runs }
    }

    /// A shard of rows that are binned already.
    pub(super) fn of_table(table: Table<'a>, monitor: &'a dyn Monitor) -> Self {
        Self { table: Some(Arc::new(table)).into(), ..Self::empty(monitor) }
    }

    /// Its rows keep their order for as long as this is held.
    pub(super) fn table(&self) -> Result<Arc<Table<'a>>> {
        lock(&self.table).clone().ok_or_else(out_of_turn)
    }

    pub(super) fn run(&self, id: RunId) -> Result<Arc<Run<'a>>> {
        lock(&self.runs).get(&id).cloned().ok_or_else(out_of_turn)
    }

    pub(super) fn proceed(&self) -> Result<()> {
        proceed(self.monitor)
    }
}

impl Shard for LocalShard<'_> {
    fn ask<R: Request>(&self, request: &R) -> Result<R::Answer> {
        request.answer(self)
    }
}
