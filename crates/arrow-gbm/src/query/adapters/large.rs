//! Trains on more rows than memory holds: by scanning them several times, or on shards in other processes.

use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use gbm_base::threads::{catch_panics_fork_safe, lock, with_max_threads};
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::options::declared::TRAINING;
use gbm_model::{Model, Options};
pub use gbm_shard::Exchange;
use gbm_shard::{Blocks, RawColumns, RemoteShards, ScannedShard, error_reply, reply};
use gbm_train::{Job, TrainConfig};

use crate::query::arguments::Arguments;
use crate::query::functions::train::{TRAIN, init_model, to_array};

/// One pass over the rows of a call, a block at a time. An error is the engine's message.
pub type Scan<'a> = Box<dyn Iterator<Item = Result<Arguments, String>> + Send + 'a>;

/// Trains on the rows that `scan` returns each time it is called, or returns `None` if there is no block. If the rows
/// fit in one block, they are read only once.
///
/// If producing a block may need Rayon's threads, call this from a thread that is not one of them.
pub fn train<'a>(scan: &(dyn Fn() -> Scan<'a> + Sync), monitor: &dyn Monitor) -> Result<Option<ArrayRef>> {
    let mut blocks = scan();
    let Some(first) = blocks.next().transpose().map_err(|message| error!(Data, "{message}"))? else { return Ok(None) };
    let Some(second) = blocks.next() else { return TRAIN.consume(first, monitor).map(Some) };
    let training = Training::from_block(&first)?;
    // The first pass continues the scan that has already begun.
    let first_scan: Mutex<Option<Scan>> = Mutex::new(Some(Box::new([Ok(first), second].into_iter().chain(blocks))));
    let scan = || training.blocks(lock(&first_scan).take().unwrap_or_else(scan));
    catch_panics_fork_safe(|| to_array(gbm_train::train(training.job(monitor), &training.shard(&scan, monitor))?))
        .map(Some)
}

/// What all the rows of a call of `train` have in common: the options, and the names and types of the columns.
pub struct Training {
    target: Column,
    features: Vec<Column>,
    options: Options,
    config: TrainConfig,
    init: Option<Arc<Model>>,
}

impl Training {
    /// Reads the options and the columns' types from any block of the call that has a row.
    pub fn from_block(block: &Arguments) -> Result<Self> {
        ensure!(block.values.len() == 1, Data, "train takes one column beside its features");
        let (options, checked_options) = (block.options.clone(), block.options.check(TRAINING)?);
        let (target, features) =
            (block.values[0].without_rows(), block.features.iter().map(Column::without_rows).collect());
        Ok(Self {
            target,
            features,
            options,
            init: catch_panics_fork_safe(|| init_model(&checked_options))?,
            config: TrainConfig::parse(&checked_options)?,
        })
    }

    /// Fails if a block's options differ from those of the first block.
    pub fn check(&self, block: &Arguments) -> Result<()> {
        init_model(&self.options.followed_by(&block.options, TRAINING)?.check(TRAINING)?).map(drop)
    }

    /// Returns the shard that each row belongs to.
    pub fn assign_shards(&self, block: &Arguments, n_shards: usize) -> Result<Vec<u32>> {
        catch_panics_fork_safe(|| self.raw_columns(block.clone())?.assign_shards(n_shards))
    }

    /// Trains on shards that other processes [serve](Self::serve), and returns the result of `train`.
    pub fn drive(&self, exchange: Exchange, monitor: &dyn Monitor) -> Result<ArrayRef> {
        catch_panics_fork_safe(|| to_array(gbm_train::train(self.job(monitor), &RemoteShards::new(exchange))?))
    }

    /// Acts as one shard until the messages end. Each message comes with the function that sends its reply.
    pub fn serve<'a>(
        &self,
        scan: &(dyn Fn() -> Scan<'a> + Sync),
        messages: impl Iterator<Item = (impl AsRef<[u8]> + Sync, impl FnOnce(Vec<u8>))>,
        monitor: &dyn Monitor,
    ) {
        let scan = || self.blocks(scan());
        let shard = self.shard(&scan, monitor);
        for (message, send) in messages {
            let answer = || with_max_threads(self.config.threads(), || reply(&shard, message.as_ref()));
            send(catch_panics_fork_safe(answer).unwrap_or_else(error_reply));
        }
    }

    fn job<'a>(&'a self, monitor: &'a dyn Monitor) -> Job<'a> {
        let (target, features, config) = (&self.target, &self.features[..], &self.config);
        Job { target, features, config, init_model: self.init.as_deref(), custom_loss: None, monitor }
    }

    fn shard<'a>(&'a self, scan: &'a (dyn Fn() -> Blocks<'a> + Sync), monitor: &'a dyn Monitor) -> ScannedShard<'a> {
        ScannedShard::new(scan, self.config.threads(), self.init.as_deref(), monitor)
    }

    /// Converts a scan to the blocks of a shard. An empty scan gives one empty block, which carries the columns' types.
    fn blocks<'a>(&'a self, scan: Scan<'a>) -> Blocks<'a> {
        let mut blocks =
            scan.map(|block| self.raw_columns(block.map_err(|message| error!(Data, "{message}"))?)).peekable();
        let empty = || {
            Ok(RawColumns::new(self.target.clone(), self.features.clone(), &self.options.check(TRAINING)?)
                .without_rows())
        };
        Box::new(blocks.peek().is_none().then(empty).into_iter().chain(blocks))
    }

    fn raw_columns(&self, block: Arguments) -> Result<RawColumns> {
        self.check(&block)?;
        let checked_options = block.options.check(TRAINING)?;
        let (target, mut features) = block.into_table();
        features.iter_mut().zip(&self.features).try_for_each(|(feature, first)| feature.match_embeddings(first))?;
        Ok(RawColumns::new(target, features, &checked_options))
    }
}
