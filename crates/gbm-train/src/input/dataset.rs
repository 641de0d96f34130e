//! What training knows about a table whose rows have been checked and binned. The shard holds the bins themselves.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gbm_base::Result;
use gbm_base::numeric::MinMax;
use gbm_base::numeric::math::floor_power_of_two;
use gbm_model::model::{Distribution, ObjectiveKind};
use gbm_shard::requests::counts::{CountRows, RowCounts};
use gbm_shard::requests::read::{FoldSummary, ValueSummary};
use gbm_shard::{RowShuffle, RunId, Selection, Shard};
use gbm_tree::binning::BinMapper;
use gbm_tree::tree::Constraints;

use super::job::Job;
use super::task::Task;
use crate::config::TrainConfig;

pub(crate) struct BinnedDataset<'a> {
    pub job: Job<'a>,
    pub shard: &'a dyn Shard,
    pub task: Task,
    pub mapper: BinMapper,
    pub constraints: Constraints,
    pub max_bins: usize,
    /// For each feature, its number of distinct values if most values occur on several rows, and otherwise `None`.
    pub repeated_values: Vec<Option<usize>>,
    /// For each feature, the distribution that the model stores for `drift`.
    pub distributions: Vec<Distribution>,
    /// For Cox's loss, the range of event times in each time slot, in ascending order.
    pub time_slots: Vec<MinMax>,
    /// The ranges of the target, weight, offset and exposure.
    pub value_summary: ValueSummary,
    /// How many copies of an identical row go to the same fold.
    pub copies_together: u32,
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
            constraints: Constraints { monotone_directions: vec![0; mapper.features.len()], interactions: Vec::new() },
            mapper,
            max_bins: self.max_bins,
            repeated_values: Vec::new(),
            distributions: Vec::new(),
            time_slots: Vec::new(),
            value_summary: ValueSummary::default(),
            copies_together: 1,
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

    /// Returns a random order of the rows that keeps each group, and the copies of a row, together.
    pub fn shuffle(&self, seed: u64) -> RowShuffle {
        RowShuffle { seed, copies_together: self.copies_together }
    }

    /// Returns an id that no other boosting run on this dataset has.
    pub fn new_run_id(&self) -> RunId {
        self.next_run_id.fetch_add(1, Relaxed)
    }
}
