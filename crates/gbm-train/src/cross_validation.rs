//! Cross-validation: for each fold, fits a model to the other folds and measures its predictions on that one.

use gbm_base::numeric::tasks;
use gbm_base::{Result, ensure, limits};
use gbm_model::metric::{Metric, MetricParams};
use gbm_shard::{FoldAssignment, RowSplit, Selection, Shard};

use crate::fit::fit;
use crate::input::{BinnedDataset, Job, Purpose, bin_dataset};
use crate::parallel;
use crate::validation::assign_folds;

const DEFAULT_FOLDS: usize = 5;

/// The value of one metric on one fold.
#[derive(Clone, Debug, PartialEq)]
pub struct FoldScore {
    pub fold: i64,
    pub metric: Metric,
    /// `None` where the metric is undefined.
    pub value: Option<f64>,
}

struct Fold {
    /// The number that the result shows.
    number: i64,
    /// The fold's id in the `FoldAssignment`.
    id: i64,
}

/// Returns each suitable metric on each fold. A fold that has no rows, or that leaves none to fit, is left out.
pub fn cross_validate(job: Job, shard: &dyn Shard) -> Result<Vec<FoldScore>> {
    let Some(dataset) = &bin_dataset(job, shard, Purpose::CrossValidate)? else { return Ok(Vec::new()) };
    let (assignment, folds) = choose_folds(dataset)?;
    let mut metrics = Metric::for_objective(&dataset.task.objective, dataset.task.labels.len());
    metrics.extend(job.config.metric.filter(|metric| !metrics.contains(metric)));

    let score_fold = |index: usize| -> Result<Vec<FoldScore>> {
        let Fold { number: fold, id } = folds[index];
        let RowSplit { held_out: test_rows, train } = Selection::default().split(&assignment, id);
        if dataset.count(&test_rows)?.len() == 0 {
            return Ok(Vec::new());
        }
        let Some(fit) = fit(dataset, &train, Some(&test_rows))? else { return Ok(Vec::new()) };
        let predictions = fit.ensemble.test_predictions.expect("the fit has test rows");
        let mut scores = Vec::new();
        for &metric in &metrics {
            let value = metric.evaluate_for_objective(&fit.loss_stats.objective, &predictions.as_rows())?;
            scores.push(FoldScore { fold, metric, value });
        }
        // A target of 0 and 1 may be a count, for which other groups of the same query get a regression. It therefore
        // gets the metrics of a regression too.
        if dataset.task.is_inferred_classifier {
            for &metric in Metric::REGRESSION.iter() {
                scores.push(FoldScore {
                    fold,
                    metric,
                    value: metric.evaluate(&predictions.as_rows(), &MetricParams::DEFAULT)?,
                });
            }
        }
        Ok(scores)
    };
    // Even on many rows, threads are better used on whole folds than on the steps of one tree.
    Ok(parallel::map(folds.len(), tasks::available_threads(), score_fold)?.concat())
}

/// Returns the folds in the option `fold`, or else random ones.
fn choose_folds(dataset: &BinnedDataset) -> Result<(FoldAssignment, Vec<Fold>)> {
    let config = dataset.job.config;
    let Some(name) = &config.columns.fold else {
        let n_folds = config.folds.unwrap_or(DEFAULT_FOLDS);
        let assignment = assign_folds(dataset, &Selection::default(), n_folds, config.seed)?;
        return Ok((assignment, (0..n_folds as i64).map(|id| Fold { number: id + 1, id }).collect()));
    };
    let (given, limit) = (&dataset.fold_summary, limits::FOLDS);
    ensure!(!given.has_fraction, Data, "fold '{name}' must hold whole numbers.");
    ensure!(!given.splits_a_group, Data, "fold '{name}' parts rows that the option 'group' keeps together.");
    ensure!(given.numbers.len() <= limit, Limit, "the folds in '{name}' are past the limit of {limit}");
    Ok((FoldAssignment::FoldColumn, given.numbers.iter().map(|&number| Fold { number, id: number }).collect()))
}
