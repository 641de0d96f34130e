//! Fits all the folds but one, for each in turn, and measures the predictions on that one.

use gbm_base::numeric::tasks;
use gbm_base::{Result, ensure, limits};
use gbm_model::metric::{Metric, Settings};
use gbm_model::options::declared::{FOLD, FOLDS, METRIC, SEED};
use gbm_shard::{FoldAssignment, RowSplit, Selection, Shard};

use crate::input::{BinnedDataset, Job};
use crate::{holdout, runner};

/// A fold's number, a metric, and its value there.
pub type Score = (i64, Metric, Option<f64>);

impl Job<'_> {
    /// The scores of each fold that has rows, and leaves some to fit.
    pub fn cross_validate(self, shard: &dyn Shard) -> Result<Vec<Score>> {
        let Some(prepared) = &BinnedDataset::new(self, shard, true)? else { return Ok(Vec::new()) };
        let (division, folds) = folds(prepared)?;
        let mut metrics = Metric::suited(&prepared.task.objective, prepared.task.labels.len());
        let chosen = self.settings.text(METRIC).map(Metric::parse).transpose()?;
        metrics.extend(chosen.filter(|metric| !metrics.contains(metric)));

        let of_fold = |index: usize| -> Result<Vec<Score>> {
            let (number, part) = folds[index];
            let RowSplit { held_out: test, train: others } = Selection::default().split(&division, part);
            if prepared.count(&test)?.len() == 0 {
                return Ok(Vec::new());
            }
            let Some(fit) = prepared.fit(&others, Some(&test))? else { return Ok(Vec::new()) };
            let predicted = fit.ensemble.test.expect("there are test rows");
            let score =
                |&metric: &Metric| Ok((number, metric, metric.of_model(&fit.goal.objective, &predicted.scored())?));
            let as_regression =
                |&metric: &Metric| Ok((number, metric, metric.of(&predicted.scored(), &Settings::DEFAULT)?));
            let of_regression = Metric::OF_REGRESSION.iter().filter(|_| prepared.task.is_inferred_classifier);
            metrics.iter().map(score).chain(of_regression.map(as_regression)).collect()
        };
        // Even on many rows, whole folds share threads better than the steps of one tree do.
        Ok(runner::each(folds.len(), tasks::threads(), of_fold)?.concat())
    }
}

/// The division into folds, and each fold's number with its part in that.
fn folds(prepared: &BinnedDataset) -> Result<(FoldAssignment, Vec<(i64, i64)>)> {
    let settings = prepared.job.settings;
    let Some(column) = settings.column(FOLD) else {
        let (count, seed) = (settings.count(FOLDS).unwrap_or(5), settings.count(SEED).unwrap_or(0) as u64);
        return Ok((
            holdout::folds(prepared, &Selection::default(), count, seed)?,
            (0..count as i64).map(|part| (part + 1, part)).collect(),
        ));
    };
    let (name, given, limit) = (column.name(), &prepared.folds, limits::FOLDS);
    ensure!(!given.has_fraction, Data, "fold '{name}' must hold whole numbers.");
    ensure!(!given.splits_a_group, Data, "fold '{name}' parts rows that the option 'group' keeps together.");
    ensure!(given.numbers.len() <= limit, Limit, "the folds in '{name}' are past the limit of {limit}");
    Ok((FoldAssignment::FoldColumn, given.numbers.iter().map(|&number| (number, number)).collect()))
}
