//! The shard whose rows are in this process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::read::Usable;
use super::run::{Run, RunId};
use super::table::Table;
use super::{Request, Shard, out_of_turn};
use crate::data::kept;
use crate::monitor::proceed;
use crate::options::Settings;
use crate::options::declared::{EXCLUDE, EXPOSURE, FOLD, GROUP, OFFSET, VALIDATION, WEIGHT};
use crate::threads::lock;
use crate::{Column, Loss, Model, Monitor, Result};

/// The columns of a training call.
pub(crate) struct RawColumns {
    pub(super) target: Column,
    pub(super) features: Vec<Column>,
    pub(super) weight: Option<Column>,
    pub(super) offset: Option<Column>,
    pub(super) exposure: Option<Column>,
    pub(super) group: Option<Column>,
    pub(super) validation: Option<Column>,
    pub(super) fold: Option<Column>,
}

impl RawColumns {
    pub fn new(target: Column, features: Vec<Column>, settings: &Settings) -> Self {
        let features = kept(&features, &settings.texts(EXCLUDE).unwrap_or_default()).into_iter().cloned().collect();
        let [weight, offset, exposure, group, validation, fold] =
            [WEIGHT, OFFSET, EXPOSURE, GROUP, VALIDATION, FOLD].map(|option| settings.column(option).cloned());
        Self { target, features, weight, offset, exposure, group, validation, fold }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Column> {
        let options = [&self.exposure, &self.fold, &self.group, &self.offset, &self.validation, &self.weight];
        self.features.iter().chain(options.into_iter().flatten()).chain([&self.target])
    }
}

pub(crate) struct LocalShard<'a> {
    pub(super) init: Option<&'a Model>,
    pub(super) loss: Option<&'a dyn Loss>,
    pub(super) monitor: &'a dyn Monitor,
    /// Until they are read, and then until they are binned.
    pub(super) raw: Mutex<Option<RawColumns>>,
    pub(super) usable: Mutex<Option<Usable<'a>>>,
    pub(super) table: OnceLock<Table<'a>>,
    pub(super) runs: Mutex<BTreeMap<RunId, Arc<Run<'a>>>>,
}

impl<'a> LocalShard<'a> {
    /// `init` and `loss` are the job's. The `monitor` can stop the shard's work, and grants its memory.
    pub fn new(raw: RawColumns, init: Option<&'a Model>, loss: Option<&'a dyn Loss>, monitor: &'a dyn Monitor) -> Self {
        let (raw, usable, table, runs) = (Mutex::new(Some(raw)), Mutex::default(), OnceLock::new(), Mutex::default());
        Self { init, loss, monitor, raw, usable, table, runs }
    }

    /// A shard of rows that are binned already.
    pub(super) fn of_table(table: Table<'a>, monitor: &'a dyn Monitor) -> Self {
        let (init, loss, raw, usable, runs) = Default::default();
        Self { init, loss, monitor, raw, usable, table: table.into(), runs }
    }

    pub(super) fn table(&self) -> Result<&Table<'a>> {
        self.table.get().ok_or_else(out_of_turn)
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
