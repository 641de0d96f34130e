//! A short boosting run that fits the broad effects of the features, but is too small to recognise entities.

use gbm_base::Result;
use gbm_shard::Role;
use gbm_shard::requests::residuals::{Cells, RESIDUAL_PARTS, ResidualSums, Residuals, SumResiduals};

use crate::boost::{Booster, RunRows, Scores};
use crate::context::FitRows;
use crate::input::BinnedDataset;
use crate::plan::BoostParams;
use crate::progress::Reporter;

const ROUNDS: usize = 15;
const LEARNING_RATE: f64 = 0.3;
const MAX_LEAVES: usize = 4;
/// A leaf has at least one part in this many of the rows.
const MAX_PARTS_OF_TABLE: usize = 20;

/// The mean of some residuals.
pub(super) type Mean = [f64; RESIDUAL_PARTS];

pub(super) struct Probe<'a> {
    dataset: &'a BinnedDataset<'a>,
    pub residuals: Residuals,
    /// The shard keeps the residuals for as long as this lives.
    _scores: Scores<'a>,
}

impl<'a> Probe<'a> {
    /// Fits the rows without `ignored_features`. Returns `None` if no residual is left.
    pub fn run(
        fit_rows: &FitRows<'_, 'a>,
        ignored_features: Vec<usize>,
        reporter: &'a Reporter,
    ) -> Result<Option<Self>> {
        let &FitRows { dataset, loss_stats, rows, counts, .. } = fit_rows;
        let min_leaf_rows = counts.len() / MAX_PARTS_OF_TABLE;
        let mut params = BoostParams::auxiliary(dataset, loss_stats, ROUNDS, LEARNING_RATE, MAX_LEAVES, min_leaf_rows);
        params.tree.constraints.ignored_features = ignored_features;
        let booster = Booster { dataset, loss_stats, reporter, keeps_train_scores: true };
        let (_, mut scores) = booster.run(&params, RunRows::train_only(rows, counts))?;
        scores.restore_best(Role::Train)?;
        scores.update_gradients()?;

        let deviation = (scores.dispersion(0) * scores.mean_hessian() * loss_stats.mean_weight).sqrt();
        let deviations = (0..dataset.task.outputs).map(|output| deviation * scores.scales(output).gradient).collect();
        let residuals = Residuals { run: scores.run, deviations };
        Ok(deviation.is_normal().then_some(Self { dataset, residuals, _scores: scores }))
    }

    /// Returns the sums of the residuals in each cell of each division.
    pub fn sum(&self, divisions: Vec<Cells>) -> Result<Vec<Vec<ResidualSums>>> {
        if divisions.is_empty() {
            return Ok(Vec::new());
        }
        let (residuals, copies_together) = (self.residuals.clone(), self.dataset.copies_together());
        self.dataset.shard.ask(&SumResiduals { residuals, divisions, copies_together })
    }
}

/// Returns the mean residual of a cell that has rows.
pub(super) fn mean(sums: &ResidualSums) -> Mean {
    sums.sum.map(|part| part as f64 / sums.rows as f64)
}

/// Returns the sum of the squared distances of a cell's residuals from their mean.
pub(super) fn squares_within(sums: &ResidualSums) -> f64 {
    sums.squares as f64 - sums.rows as f64 * dot(mean(sums), mean(sums))
}

pub(super) fn dot(first: Mean, second: Mean) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

pub(super) fn subtract(first: Mean, second: Mean) -> Mean {
    std::array::from_fn(|part| first[part] - second[part])
}
