//! The request for a sample of a run's validation rows, small enough for training to calibrate intervals on directly.

use std::sync::Arc;

use gbm_base::data::{RowMetadata, take_rows};
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::{Merge, tasks};
use gbm_base::{Monitor, Result};
use gbm_tree::binning::BinnedColumn;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::requests::scores::Predict;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;
use crate::state::shuffle::RowShuffle;
use crate::state::table::Table;

/// Asks for a random sample of the validation rows, with their predictions and their bins.
#[derive(Serialize, Deserialize)]
pub struct SampleValidationRows {
    pub run: RunId,
    /// The number of predictions for each row.
    pub predictions_per_row: usize,
    /// The probability that a row is in the sample.
    pub fraction: f64,
    /// Its seed chooses the sample, and it divides the sample into two halves.
    pub shuffle: RowShuffle,
}

/// Each list has an entry for each sampled row. No result may depend on their order, which varies with the shards.
#[derive(Serialize, Deserialize)]
pub struct ValidationSample {
    pub target: Vec<f64>,
    /// Each row's first and last prediction: its lowest and highest quantile, or its only prediction twice.
    pub predictions: Vec<[f64; 2]>,
    pub weight: Option<Vec<f64>>,
    /// Which half each row is in. A group stays in one half, as do the copies of a row that the shuffle keeps together.
    pub in_second_half: Vec<bool>,
    /// The rows' bins in each of the table's columns.
    columns: Vec<BinnedColumn>,
}

impl Request for SampleValidationRows {
    type Answer = ValidationSample;

    fn answer(&self, shard: &LocalShard) -> Result<ValidationSample> {
        let (run, predictions_per_row) = (shard.run(self.run)?, self.predictions_per_row);
        let (table, set) = (&*run.table, &run.sets.validation);
        let predicted = Predict { run: self.run, role: Role::Validation, predictions_per_row }.answer(shard)?;
        let cutoff = (self.fraction * u64::MAX as f64) as u64;
        let sample_indices =
            tasks::filter(predicted.target.len(), |row| set.metadata.row_hash(row, self.shuffle.seed) <= cutoff);
        let set_rows = set.rows();
        let table_rows: Vec<u32> = sample_indices.iter().map(|&index| set_rows.get(index as usize) as u32).collect();
        let first_and_last = |&index: &u32| {
            let predictions = &predicted.predictions[index as usize * predictions_per_row..];
            [predictions[0], predictions[predictions_per_row - 1]]
        };
        Ok(ValidationSample {
            target: take_rows(&predicted.target, &sample_indices),
            predictions: sample_indices.iter().map(first_and_last).collect(),
            weight: predicted.weight.as_ref().map(|weights| take_rows(weights, &sample_indices)),
            in_second_half: table_rows.iter().map(|&row| self.shuffle.key(table, row as usize) % 2 == 1).collect(),
            columns: table.columns.iter().map(|column| column.take(&table_rows)).collect(),
        })
    }
}

impl Merge for ValidationSample {
    fn merge(&mut self, other: Self) {
        self.target.extend(other.target);
        self.predictions.extend(other.predictions);
        self.weight.iter_mut().zip(other.weight).for_each(|(weights, other)| weights.extend(other));
        self.in_second_half.extend(other.in_second_half);
        self.columns.iter_mut().zip(other.columns).for_each(|(column, other)| column.append(other, 0));
    }
}

impl ValidationSample {
    /// Moves the sample's columns into a new shard, on which a model of a different `target` can be trained.
    ///
    /// `bin_counts` has the number of bins in each column, and then in any `extra_column`. The shard keeps its rows in
    /// order, and its validation mask is `in_second_half`.
    pub fn move_into_shard<'a>(
        &mut self,
        target: Vec<f64>,
        extra_column: Option<BinnedColumn>,
        bin_counts: impl Iterator<Item = usize>,
        monitor: &'a dyn Monitor,
    ) -> Result<LocalShard<'a>> {
        /// An allowance for everything that a row has beside its bins.
        const OTHER_ROW_BYTES: usize = 64;
        let reservation =
            Reservation::reserve(monitor, target.len() * (self.columns.len() + OTHER_ROW_BYTES), Purpose::Rows)?;
        let (columns, bin_counts) = self.columns.drain(..).chain(extra_column).map(Arc::new).zip(bin_counts).unzip();
        let metadata = RowMetadata { target, weight: self.weight.clone(), ..RowMetadata::default() };
        let table = Table {
            validation_mask: self.in_second_half.clone(),
            has_fixed_order: true,
            ..Table::new(metadata, columns, bin_counts, reservation)
        };
        Ok(LocalShard::from_table(table, monitor))
    }
}
