//! Checks a job and its rows, settles what is to be learned from them, and has them binned.

mod bins;
mod conflicts;
mod features;
mod goal;
mod job;
pub mod misread;
mod task;
mod values;

use std::borrow::Cow;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bins::ChosenBins;
pub(crate) use bins::MIN_ROWS_OF_A_TERM;
use features::Features;
use gbm_base::Result;
use gbm_base::numeric::Extent;
use gbm_base::numeric::math::power_of_two_below;
use gbm_model::model::{Distribution, ObjectiveKind};
use gbm_model::options::Settings;
use gbm_model::options::declared::*;
use gbm_shard::requests::bin::{BinRows, LabelMapping};
use gbm_shard::requests::counts::{CountRows, RowCounts};
use gbm_shard::requests::profile::CompareOffsets;
use gbm_shard::requests::read::{FoldSummary, ReadRows, ValueSummary};
use gbm_shard::requests::target::SketchTarget;
use gbm_shard::{RunId, Selection, Shard};
use gbm_tree::binning::{BinMapper, USUAL_BINS};
use gbm_tree::tree::Constraints;
pub(crate) use goal::LossStats;
pub use job::Job;
use task::Task;

use crate::effort::Effort;
use crate::holdout::copies_together;

/// A job whose rows have been checked and binned.
pub(crate) struct BinnedDataset<'a> {
    pub job: Job<'a>,
    pub shard: &'a dyn Shard,
    pub task: Task,
    pub mapper: BinMapper,
    pub constraints: Constraints,
    pub max_bins: usize,
    /// For each feature whose values mostly repeat, how many values it has.
    pub repeated_values: Vec<Option<usize>>,
    pub distributions: Vec<Distribution>,
    /// For Cox's loss, the times of each slot's events.
    pub slots: Vec<Extent>,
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

impl<'a> BinnedDataset<'a> {
    /// `None` if no row is usable.
    pub fn new(job: Job<'a>, shard: &'a dyn Shard, cross_validates: bool) -> Result<Option<Self>> {
        let (mut objective, mut features) = (task::objective(&job)?, Features::new(&job)?);
        let constraints = features.constraints(job.settings)?;
        let (max_bins, compares_offsets) = (job.settings.count(MAX_BINS), objective.has_log_link() && job.has_offset());
        let next = if shard.scans_input() { features.foresee(max_bins, compares_offsets) } else { Default::default() };
        let mut summary = shard.ask(&ReadRows { objective: objective.clone(), prefetch: next })?;
        if !objective.is_classifier() && !summary.values.is_not_binary && task::is_objective_open(&job)? {
            (objective, summary.labels) = (ObjectiveKind::LogLoss, Some(summary.values.binary_labels()));
        }
        values::check(&job, &objective, &summary)?;
        conflicts::check(&job, &objective)?;
        if summary.rows == 0 {
            return Ok(None);
        }
        let mut notes = Vec::new();
        let (task, indexes) = Task::new(&job, objective, &summary, &mut notes)?;
        if compares_offsets && !CompareOffsets::is_constant(&summary.values.offset) {
            notes.extend(offset_note(&job, shard, &features)?);
        }
        features.find_prose(shard, &mut notes)?;
        let ChosenBins { mapper, collision_rate, repeated_values, distributions } =
            features.choose_bins(shard, summary.rows, max_bins, &mut notes)?;

        let weight = summary.values.weight;
        let heaviest = weight.least().filter(|&low| low != 1.0 || weight.high != 1.0).and(Some(weight.high));
        let repeats = shard.ask(&BinRows {
            mapper: Cow::Borrowed(&mapper),
            labels: summary.labels.map(|values| LabelMapping { values, indices: indexes }),
            groups: summary.groups,
            is_weighted: heaviest.is_some(),
            needs_keys: draws_rows(
                &job,
                &task,
                cross_validates || !mapper.encoded.is_empty() || !mapper.bags.is_empty(),
            ),
        })?;
        let copies =
            copies_together(&repeats, summary.rows, collision_rate, || Ok(shard.ask(&SketchTarget)?.collision_rate()))?;
        let slots = if task.objective == ObjectiveKind::Cox { super::survival::slots(shard)? } else { Vec::new() };
        let (folds, skipped, runs) = (summary.folds, summary.skipped, 0.into());
        Ok(Some(Self {
            job,
            shard,
            task,
            mapper,
            constraints,
            max_bins: max_bins.unwrap_or(USUAL_BINS),
            repeated_values,
            distributions,
            slots,
            values: summary.values,
            copies,
            heaviest,
            folds,
            skipped,
            notes,
            runs,
        }))
    }

    /// A job with no options, for another objective on a shard that has been binned already.
    pub fn beside<'b>(&self, shard: &'b dyn Shard, mapper: BinMapper, objective: ObjectiveKind) -> BinnedDataset<'b>
    where
        'a: 'b,
    {
        static NONE: Settings = Settings::NONE;
        let (repeated_values, distributions, slots, values, folds, skipped, notes, runs) = Default::default();
        BinnedDataset {
            job: Job { settings: &NONE, init: None, loss: None, ..self.job },
            shard,
            task: Task::without_labels(objective, 1, self.task.gain),
            constraints: Constraints { directions: vec![0; mapper.features.len()], interactions: Vec::new() },
            mapper,
            max_bins: self.max_bins,
            copies: 1,
            heaviest: self.heaviest,
            repeated_values,
            distributions,
            slots,
            values,
            folds,
            skipped,
            notes,
            runs,
        }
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
    let has_intervals = task.objective.predicts_the_target() && (job.carves() || job.settings.has(VALIDATION));
    is_sampled || is_divided || has_intervals || task.objective == ObjectiveKind::LambdaRank
}

/// A note if the offset is the logarithm of a feature, as when a wildcard has taken in the time at risk.
fn offset_note(job: &Job, shard: &dyn Shard, features: &Features) -> Result<Option<String>> {
    let found = shard.ask(&CompareOffsets)?.iter().position(CompareOffsets::is_constant);
    Ok(found.map(|index| &features.sources[index].name).map(|name| match job.settings.has(EXPOSURE) {
        true => format!(
            "Feature '{name}' is also the exposure, so an exposure of 1 will not give the plain rate. \
             Unless that is meant, name it in the option 'exclude'."
        ),
        false => format!(
            "The offset is the logarithm of feature '{name}', so an offset of 0 will not give the plain rate. \
             Give '{name}' as the option 'exposure' instead, and leave it out of the features."
        ),
    }))
}
