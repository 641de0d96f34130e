//! A sample of a run's validation rows, small enough to be worked on in one place.

use std::sync::Arc;

use gbm_base::data::{Dataset, Rows, take};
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

#[derive(Serialize, Deserialize)]
pub struct SampleValidationRows {
    pub run: RunId,
    /// The predictions on each row.
    pub width: usize,
    pub fraction: f64,
    /// Chooses the rows, and their in_second_half.
    pub shuffle: RowShuffle,
}

/// The order of the rows means nothing.
#[derive(Serialize, Deserialize)]
pub struct ValidationSample {
    pub target: Vec<f64>,
    /// The least and the greatest on each row.
    pub predictions: Vec<[f64; 2]>,
    pub weight: Option<Vec<f64>>,
    /// Which half each row is in. Rows that stay together in a holdout do so here.
    pub in_second_half: Vec<bool>,
    /// Those of the table.
    columns: Vec<BinnedColumn>,
}

impl Request for SampleValidationRows {
    type Answer = ValidationSample;

    fn answer(&self, shard: &LocalShard) -> Result<ValidationSample> {
        let (run, table, width) = (shard.run(self.run)?, &*shard.table()?, self.width);
        let (set, all) =
            (&run.sets.validation, Predict { run: self.run, role: Role::Validation, width }.answer(shard)?);
        let cutoff = (self.fraction * u64::MAX as f64) as u64;
        let places = tasks::filter(all.target.len(), |place| set.dataset.row_hash(place, self.shuffle.seed) <= cutoff);
        let in_table = Rows::of(&set.picked, all.target.len());
        let rows: Vec<u32> = places.iter().map(|&place| in_table.get(place as usize) as u32).collect();
        let ends = |&place: &u32| [0, width - 1].map(|at| all.predictions[place as usize * width + at]);
        Ok(ValidationSample {
            target: take(&all.target, &places),
            predictions: places.iter().map(ends).collect(),
            weight: all.weight.as_ref().map(|weight| take(weight, &places)),
            in_second_half: rows.iter().map(|&row| self.shuffle.key(table, row as usize) % 2 == 1).collect(),
            columns: table.columns.iter().map(|column| column.take(&rows)).collect(),
        })
    }
}

impl Merge for ValidationSample {
    fn merge(&mut self, other: Self) {
        self.target.extend(other.target);
        self.predictions.extend(other.predictions);
        self.weight.iter_mut().zip(other.weight).for_each(|(own, other)| own.extend(other));
        self.in_second_half.extend(other.in_second_half);
        self.columns.iter_mut().zip(other.columns).for_each(|(own, other)| own.append(other, 0));
    }
}

impl ValidationSample {
    /// Moves the columns to a shard of their own, with one more column and another target. One half is marked.
    pub fn move_into_shard<'a>(
        &mut self,
        target: Vec<f64>,
        extra: Option<BinnedColumn>,
        column_bins: impl Iterator<Item = usize>,
        monitor: &'a dyn Monitor,
    ) -> Result<LocalShard<'a>> {
        let reservation = Reservation::of(monitor, target.len() * (self.columns.len() + 64), Purpose::Rows)?;
        let (columns, column_bins) = self.columns.drain(..).chain(extra).map(Arc::new).zip(column_bins).unzip();
        let dataset = Dataset { target, weight: self.weight.clone(), ..Dataset::default() };
        Ok(LocalShard::of_table(
            Table {
                marks: self.in_second_half.clone(),
                keeps_order: true,
                ..Table::new(dataset, columns, column_bins, reservation)
            },
            monitor,
        ))
    }
}
