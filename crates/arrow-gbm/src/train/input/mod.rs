//! Checks a job and its rows, settles what is to be learned from them, and has them binned.

mod conflicts;
mod features;
mod goal;
mod job;
mod misread;
mod task;
mod values;

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use features::{ChosenBins, Features};
pub(super) use goal::Goal;
pub(crate) use job::Job;
use task::Task;

use super::effort::Effort;
use super::holdout::copies_together;
use crate::Result;
use crate::binning::{BinMapper, USUAL_BINS};
use crate::model::ObjectiveKind;
use crate::numeric::math::power_of_two_below;
use crate::options::declared::*;
use crate::shard::Shard;
use crate::shard::read::{FoldSummary, ReadRows, ValueSummary};
use crate::shard::run::RunId;
use crate::shard::selection::{CountRows, RowCounts, Selection};
use crate::shard::table::{BinRows, ProfileTarget};
use crate::tree::Constraints;

/// A job whose rows have been checked and binned.
pub(super) struct Prepared<'a, S> {
    pub job: Job<'a>,
    pub shard: &'a S,
    pub task: Task,
    pub mapper: BinMapper,
    pub constraints: Constraints,
    pub max_bins: usize,
    /// For each feature whose values mostly repeat, how many values it has.
    pub repeated_values: Vec<Option<usize>>,
    pub values: ValueSummary,
    /// How many copies of a row stay together in holdouts and folds.
    pub copies: u32,
    /// The greatest weight, unless all are 1.
    pub heaviest: Option<f64>,
    pub folds: FoldSummary,
    pub skipped: usize,
    pub notes: Vec<String>,
    runs: AtomicU32,
}

impl<'a, S: Shard> Prepared<'a, S> {
    /// `None` if no row is usable.
    pub fn new(job: Job<'a>, shard: &'a S, cross_validates: bool) -> Result<Option<Self>> {
        let (objective, features) = (task::objective(&job)?, Features::new(&job)?);
        let summary = shard.ask(&ReadRows { objective: objective.clone() })?;
        values::check(&job, &objective, &summary)?;
        conflicts::check(&job, &objective)?;
        if summary.rows == 0 {
            return Ok(None);
        }
        let (mut notes, max_bins) = (Vec::new(), job.settings.count(MAX_BINS));
        let (task, indexes) = Task::new(&job, objective, &summary, &mut notes)?;
        let ChosenBins { mapper, collision_rate, repeated_values } =
            features.choose_bins(shard, summary.rows, max_bins, &mut notes)?;

        let weight = summary.values.weight;
        let heaviest = weight.least().filter(|&low| low != 1.0 || weight.high != 1.0).and(Some(weight.high));
        let repeats = shard.ask(&BinRows {
            mapper: Cow::Borrowed(&mapper),
            labels: summary.labels.map(|values| (values, indexes)),
            groups: summary.groups,
            is_weighted: heaviest.is_some(),
            needs_keys: draws_rows(&job, &task, cross_validates || !mapper.encoded.is_empty()),
        })?;
        let copies = copies_together(&repeats, summary.rows, collision_rate, || {
            Ok(shard.ask(&ProfileTarget)?.collision_rate())
        })?;
        let (constraints, folds, skipped, runs) = (features.constraints, summary.folds, summary.skipped, 0.into());
        Ok(Some(Self {
            job,
            shard,
            task,
            mapper,
            constraints,
            max_bins: max_bins.unwrap_or(USUAL_BINS),
            repeated_values,
            values: summary.values,
            copies,
            heaviest,
            folds,
            skipped,
            notes,
            runs,
        }))
    }

    /// Holdouts and folds are stratified by a classifier's labels.
    pub fn strata(&self) -> usize {
        self.task.labels.len().max(1)
    }

    pub fn count(&self, rows: &Selection) -> Result<RowCounts> {
        self.shard.ask(&CountRows {
            selection: Cow::Borrowed(rows),
            strata: self.strata(),
            weight_scale: self.weight_scale(),
        })
    }

    /// The units that [`Self::count`] has in a weight of 1.
    pub fn weight_scale(&self) -> f64 {
        power_of_two_below((1_u64 << 62) as f64 / self.heaviest.unwrap_or(1.0))
    }

    pub fn next_run(&self) -> RunId {
        self.runs.fetch_add(1, Relaxed)
    }
}

/// Whether single rows may be drawn at random. Hashing them takes time, so it is left out where none can be.
fn draws_rows(job: &Job, task: &Task, has_folds: bool) -> bool {
    let may_sample = Effort::of(job.settings).is_some_and(Effort::searches);
    let is_sampled = job.settings.number(ROW_SAMPLE).map_or(may_sample, |share| share < 1.0);
    let is_divided = (has_folds || job.carves()) && !job.settings.has(GROUP);
    is_sampled || is_divided || task.objective == ObjectiveKind::LambdaRank
}
