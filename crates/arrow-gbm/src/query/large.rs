//! `train` on more rows than memory holds: in scans, or on shards in other processes.
//!
//! This serves the adapters of this workspace. It is not part of the public interface, and any release may change it.

use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use gbm_base::threads::{guarded, lock, within};
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::options::Settings;
use gbm_model::options::declared::{THREADS, TRAINING};
use gbm_model::{Model, Options};
pub use gbm_shard::Exchange;
use gbm_shard::{Blocks, RawColumns, RemoteShards, ScannedShard, error_reply, reply};
use gbm_train::Job;

use super::Arguments;
use super::train::{TRAIN, init_model, stored};

/// The rows of a call, a block at a time. An error is the engine's message.
pub type Scan<'a> = Box<dyn Iterator<Item = Result<Arguments, String>> + Send + 'a>;

/// Trains on rows that `scan` gives each time that it is called. Rows that are one block are read only once.
/// `None` if there is no block.
///
/// Call it from a thread that is not one of Rayon's, if making a block may need those.
pub fn train<'a>(scan: &(dyn Fn() -> Scan<'a> + Sync), monitor: &dyn Monitor) -> Result<Option<ArrayRef>> {
    let mut blocks = scan();
    let Some(first) = blocks.next().transpose().map_err(|failure| error!(Data, "{failure}"))? else { return Ok(None) };
    let Some(second) = blocks.next() else { return TRAIN.consume(first, monitor).map(Some) };
    let training = Training::new(&first)?;
    let begun: Mutex<Option<Scan>> = Mutex::new(Some(Box::new([Ok(first), second].into_iter().chain(blocks))));
    let scan = || training.blocks(lock(&begun).take().unwrap_or_else(scan));
    guarded(|| stored(training.job(monitor).train(&training.shard(&scan, monitor))?)).map(Some)
}

/// What is the same on every row of a call: its options, and its columns' names and types.
pub struct Training {
    target: Column,
    features: Vec<Column>,
    options: Options,
    settings: Settings,
    init: Option<Arc<Model>>,
}

impl Training {
    /// From any of the call's rows, of which there must be one.
    pub fn new(rows: &Arguments) -> Result<Self> {
        ensure!(rows.values.len() == 1, Data, "train takes one column beside its features");
        let (options, settings) = (rows.options.clone(), rows.options.settings(TRAINING)?);
        let (target, features) = (rows.values[0].emptied(), rows.features.iter().map(Column::emptied).collect());
        Ok(Self { target, features, options, init: guarded(|| init_model(&settings))?, settings })
    }

    /// Refuses rows whose options differ.
    pub fn check(&self, rows: &Arguments) -> Result<()> {
        init_model(&self.options.followed_by(&rows.options, TRAINING)?.settings(TRAINING)?).map(drop)
    }

    /// For each row, which of so many shards it belongs to.
    pub fn shards(&self, rows: &Arguments, count: usize) -> Result<Vec<u32>> {
        guarded(|| self.raw(rows.clone())?.assign_shards(count))
    }

    /// Trains on shards that [serve](Self::serve) in other processes, and gives the function's result.
    pub fn drive(&self, exchange: Exchange, monitor: &dyn Monitor) -> Result<ArrayRef> {
        guarded(|| stored(self.job(monitor).train(&RemoteShards::new(exchange))?))
    }

    /// Is one shard, until the messages end. Each comes with what takes its reply.
    pub fn serve<'a>(
        &self,
        scan: &(dyn Fn() -> Scan<'a> + Sync),
        messages: impl Iterator<Item = (impl AsRef<[u8]> + Sync, impl FnOnce(Vec<u8>))>,
        monitor: &dyn Monitor,
    ) {
        let scan = || self.blocks(scan());
        let shard = self.shard(&scan, monitor);
        for (message, send) in messages {
            let answer = || within(self.settings.count(THREADS), || reply(&shard, message.as_ref()));
            send(guarded(answer).unwrap_or_else(error_reply));
        }
    }

    fn job<'a>(&'a self, monitor: &'a dyn Monitor) -> Job<'a> {
        let (target, features, settings) = (&self.target, &self.features[..], &self.settings);
        Job { target, features, settings, init: self.init.as_deref(), loss: None, monitor }
    }

    fn shard<'a>(&'a self, scan: &'a (dyn Fn() -> Blocks<'a> + Sync), monitor: &'a dyn Monitor) -> ScannedShard<'a> {
        ScannedShard::new(scan, self.settings.count(THREADS), self.init.as_deref(), monitor)
    }

    /// A shard with no rows still has a block.
    fn blocks<'a>(&'a self, scan: Scan<'a>) -> Blocks<'a> {
        let mut blocks = scan.map(|rows| self.raw(rows.map_err(|failure| error!(Data, "{failure}"))?)).peekable();
        let empty = || Ok(RawColumns::new(self.target.clone(), self.features.clone(), &self.settings).emptied());
        Box::new(blocks.peek().is_none().then(empty).into_iter().chain(blocks))
    }

    fn raw(&self, rows: Arguments) -> Result<RawColumns> {
        self.check(&rows)?;
        let (settings, (target, features)) = (rows.options.settings(TRAINING)?, rows.into_table());
        Ok(RawColumns::new(target, features, &settings))
    }
}
