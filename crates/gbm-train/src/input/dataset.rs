//! What training knows about a table whose rows have been checked and binned. The shard holds the bins themselves.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gbm_base::numeric::MinMax;
use gbm_base::numeric::math::floor_power_of_two;
use gbm_base::{Result, limits};
use gbm_model::model::{Distribution, ObjectiveKind};
use gbm_shard::requests::counts::{CountRows, RowCounts};
use gbm_shard::requests::read::{FoldSummary, ValueSummary};
use gbm_shard::{RunId, Selection, Shard, Together};
use gbm_tree::binning::BinMapper;
use gbm_tree::tree::Constraints;

use super::job::Job;
use super::task::Task;
use super::time::TimeAxis;
use crate::config::TrainConfig;

pub(crate) struct BinnedDataset<'a> {
    pub job: Job<'a>,
    pub shard: &'a dyn Shard,
    pub task: Task,
    pub mapper: BinMapper,
    pub constraints: Constraints,
    pub max_bins: usize,
    /// For each feature, its number of distinct values if its values repeat, and otherwise `None`.
    pub repeated_values: Vec<Option<usize>>,
    /// For each feature, the distribution that the model stores for `drift`.
    pub distributions: Vec<Distribution>,
    /// For Cox's loss, the range of event times in each time slot, in ascending order.
    pub time_slots: Vec<MinMax>,
    /// The ranges of the target, weight, offset and exposure.
    pub value_summary: ValueSummary,
    /// The rows to train on. They are all the usable rows, except for a row of totals or a wild target.
    pub rows: Selection,
    /// Which rows a random division keeps together.
    pub together: Together,
    /// Whether each row's weight counts the identical rows that it stands for.
    pub has_counts: bool,
    /// What the rows' times mean, if they have any.
    pub time: Option<TimeAxis>,
    /// Whether training is to look for a time and for entities that no option names.
    pub may_find_structure: bool,
    /// The largest weight of any row, or `None` if every weight is 1.
    pub max_weight: Option<f64>,
    /// What the column in the option `fold` holds.
    pub fold_summary: FoldSummary,
    /// The rows that could not be used, such as those with a NULL target.
    pub skipped_rows: usize,
    pub notes: Vec<String>,
    pub(super) next_run_id: AtomicU32,
}

impl<'a> BinnedDataset<'a> {
    /// Returns the dataset of an auxiliary model, which has no options and whose `shard` is binned already.
    pub fn auxiliary<'b>(&self, shard: &'b dyn Shard, mapper: BinMapper, objective: ObjectiveKind) -> BinnedDataset<'b>
    where
        'a: 'b,
    {
        static NO_OPTIONS: LazyLock<TrainConfig> = LazyLock::new(TrainConfig::default);
        BinnedDataset {
            job: Job { config: &NO_OPTIONS, init_model: None, custom_loss: None, ..self.job },
            shard,
            task: Task::without_labels(objective, 1, self.task.gain),
            constraints: Constraints { monotone_directions: vec![0; mapper.features.len()], ..Constraints::default() },
            mapper,
            max_bins: self.max_bins,
            repeated_values: Vec::new(),
            distributions: Vec::new(),
            time_slots: Vec::new(),
            value_summary: ValueSummary::default(),
            rows: Selection::default(),
            together: Together::Copies(1),
            has_counts: false,
            time: None,
            may_find_structure: false,
            max_weight: self.max_weight,
            fold_summary: FoldSummary::default(),
            skipped_rows: 0,
            notes: Vec::new(),
            next_run_id: AtomicU32::new(0),
        }
    }

    /// Returns the number of strata that folds are balanced over: one for each label, or one for a regression.
    pub fn strata(&self) -> usize {
        self.task.labels.len().max(1)
    }

    /// Asks the shard for the number and the weight of the selected rows in each stratum.
    pub fn count(&self, rows: &Selection) -> Result<RowCounts> {
        let (strata, weight_scale) = (self.strata(), self.weight_scale());
        self.shard.ask(&CountRows { selection: Cow::Borrowed(rows), strata, weight_scale })
    }

    /// Returns the factor that turns a weight into the integer that [`Self::count`] adds up.
    pub fn weight_scale(&self) -> f64 {
        floor_power_of_two((1_u64 << 62) as f64 / self.max_weight.unwrap_or(1.0))
    }

    /// Returns the number of rows in `counts` or, if weights count rows, the number that they stand for.
    pub fn observations(&self, counts: &RowCounts) -> usize {
        match self.has_counts {
            true => ((counts.weights.iter().sum::<i128>() as f64 / self.weight_scale()) as usize).min(limits::ROWS),
            false => counts.len(),
        }
    }

    /// Returns how many copies of a row count as one observation.
    pub fn copies_together(&self) -> u32 {
        if let Together::Copies(batch_size) = self.together { batch_size } else { 1 }
    }

    /// Whether the options allow trees beyond those that boosting grows, and further splits on the time and on ids.
    pub fn may_add_trees(&self) -> bool {
        let config = self.job.config;
        let mut time_features = self.time.iter().flat_map(|time| &time.features);
        let is_monotone_in_time = time_features.any(|part| self.constraints.monotone_directions[part.feature] != 0);
        let limits_splits = config.max_depth.is_some() || config.max_leaves.is_some() || config.interactions.is_some();
        config.may_average_runs() && !limits_splits && !is_monotone_in_time
    }

    /// Whether a feature is the rows' time, or a part of it.
    pub fn is_time_feature(&self, feature: usize) -> bool {
        self.time.iter().flat_map(|time| &time.features).any(|part| part.feature == feature)
    }

    /// Returns an id that no other boosting run on this dataset has.
    pub fn new_run_id(&self) -> RunId {
        self.next_run_id.fetch_add(1, Relaxed)
    }
}
