//! Sums a run's residuals over sets of rows, to show whether the rows in a set err in the same way.
//!
//! A *residual* here is a row's gradient, standardised and clipped, so it means the same for every objective.

use gbm_base::numeric::{Merge, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use gbm_tree::loss::gradients::{GradientSum, PackedGradient};
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::run::{Run, RunId};
use crate::state::table::Table;

/// A residual has this many parts. A model with more outputs adds several of them into each part.
pub const RESIDUAL_PARTS: usize = 4;
pub type Residual = [i64; RESIDUAL_PARTS];

/// Residuals are whole numbers, with this many units to a standard deviation.
const UNITS: f64 = 1_024.0;
/// They are clipped at this many standard deviations, so that no outlier decides a sum.
const MAX_DEVIATIONS: f64 = 2.0;

/// The residuals of a run's training rows. The run's gradients must be up to date.
#[derive(Clone, Serialize, Deserialize)]
pub struct Residuals {
    pub run: RunId,
    /// The standard deviation of each output's gradients, in the units that they are stored in.
    pub deviations: Vec<f64>,
}

impl Residuals {
    /// Calls `work` with the run, and with a function from an index among its training rows to that row's residual.
    pub(crate) fn read<T>(
        &self,
        shard: &LocalShard,
        work: impl FnOnce(&Run, &(dyn Fn(usize) -> Residual + Sync)) -> T,
    ) -> Result<T> {
        let run = shard.run(self.run)?;
        let outputs: Vec<_> = run.outputs.iter().map(lock).collect();
        let gradients: Vec<&[PackedGradient]> = outputs.iter().map(|output| &output.gradients.packed[..]).collect();
        Ok(work(&run, &|index| {
            let mut residual = [0.0; RESIDUAL_PARTS];
            for (output, (gradients, deviation)) in gradients.iter().zip(&self.deviations).enumerate() {
                residual[output % RESIDUAL_PARTS] +=
                    GradientSum::from_packed(gradients[index]).gradient as f64 / deviation;
            }
            residual.map(|part| (UNITS * part.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)) as i64)
        }))
    }
}

/// A way to divide rows into numbered cells.
#[derive(Clone, Serialize, Deserialize)]
pub enum Cells {
    /// A cell for each bin of a column.
    Bins { column: usize },
    /// A cell for every `step`th category of a target-encoded feature.
    Categories { feature: usize, step: usize },
    /// A cell for each period of every `step`th group. A group's cells are consecutive.
    GroupsByPeriod { step: usize, period_starts: Vec<f64> },
}

impl Cells {
    #[inline]
    fn cell_of(&self, table: &Table, row: usize) -> Option<usize> {
        let sample = |code: u32, step: usize| {
            (code != u32::MAX && (code as usize).is_multiple_of(step)).then(|| code as usize / step)
        };
        match self {
            &Self::Bins { column } => Some(table.columns[column].get(row)),
            &Self::Categories { feature, step } => sample(table.category_codes[feature][row], step),
            Self::GroupsByPeriod { step, period_starts } => {
                let first_cell = sample(table.groups()[row], *step)? * (period_starts.len() + 1);
                Some(first_cell + table.period(period_starts, row))
            }
        }
    }
}

/// Asks for the sums of each cell, in each of several divisions. The empty cells at the end of a list are left out.
#[derive(Serialize, Deserialize)]
pub struct SumResiduals {
    pub residuals: Residuals,
    pub divisions: Vec<Cells>,
    /// Of each batch of this many copies of a row, only the first is counted.
    pub copies_together: u32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ResidualSums {
    pub rows: usize,
    pub sum: Residual,
    /// The sum of the squares of all the parts.
    pub squares: i64,
}

merge_fields!(ResidualSums { rows, sum, squares });

impl Request for SumResiduals {
    type Answer = Vec<Vec<ResidualSums>>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        const CHUNK_ROWS: usize = 1 << 17;
        shard.check_cancelled()?;
        self.residuals.read(shard, |run, residual_of| {
            let (table, rows) = (&*run.table, run.sets.train.rows());
            let sum_chunk = |indices: std::ops::Range<usize>| {
                let mut sums_by_division = vec![Vec::new(); self.divisions.len()];
                for index in indices.filter(|&index| !table.follows_a_copy(rows.get(index), self.copies_together)) {
                    let sum = residual_of(index);
                    let row_sums = ResidualSums { rows: 1, sum, squares: sum.iter().map(|part| part * part).sum() };
                    for (cells, sums) in self.divisions.iter().zip(&mut sums_by_division) {
                        let Some(cell) = cells.cell_of(table, rows.get(index)) else { continue };
                        if cell >= sums.len() {
                            sums.resize(cell + 1, ResidualSums::default());
                        }
                        sums[cell].merge(row_sums);
                    }
                }
                sums_by_division
            };
            let chunks = tasks::map(tasks::ranges(rows.len(), CHUNK_ROWS), rows.len(), sum_chunk);
            Merge::merge_all(chunks).unwrap_or_default()
        })
    }
}
