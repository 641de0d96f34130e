//! Cross-validation: for each fold, fits a model to other rows and measures its predictions on that fold.

use gbm_base::numeric::tasks;
use gbm_base::{Result, ensure, limits};
use gbm_model::metric::{Metric, MetricParams};
use gbm_shard::{FoldAssignment, RowSplit, Shard};

use crate::boost::measure_loss;
use crate::context::FitRows;
use crate::fit::{Structure, fit_once};
use crate::input::{BinnedDataset, Job, Purpose, bin_dataset};
use crate::parallel;
use crate::validation::{Timeline, assign_folds, choose_periods, forward_split, separate_groups};

const DEFAULT_FOLDS: usize = 5;
/// Forward folds share this fraction of the rows, so that even the first has a long history to train on.
const FORWARD_FRACTION: f64 = 0.5;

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
    split: RowSplit,
}

/// Returns each suitable metric on each fold. A fold that has no rows, or that leaves none to fit, is left out.
pub fn cross_validate(job: Job, shard: &dyn Shard) -> Result<Vec<FoldScore>> {
    let Some(dataset) = &bin_dataset(job, shard, Purpose::CrossValidate)? else { return Ok(Vec::new()) };
    let (structure, folds) = match &job.config.columns.fold {
        Some(name) => (Structure::default(), given_folds(dataset, name)?),
        None => {
            let (rows, counts) = (&dataset.rows, &dataset.count(&dataset.rows)?);
            let loss_stats = &measure_loss(dataset, rows, counts)?;
            let structure =
                Structure::find(&FitRows { dataset, loss_stats, rows, counts, test_rows: None, n_regions: 1 })?;
            let folds = choose_folds(dataset, &structure)?;
            (structure, folds)
        }
    };
    // Even on many rows, threads are better used on whole folds than on the steps of one tree.
    let score = |index: usize| score_fold(dataset, &structure, &folds[index]);
    Ok(parallel::map(folds.len(), tasks::available_threads(), score)?.concat())
}

fn score_fold(dataset: &BinnedDataset, structure: &Structure, fold: &Fold) -> Result<Vec<FoldScore>> {
    let Fold { number: fold, split: RowSplit { held_out, train: rows } } = fold;
    let counts = &dataset.count(rows)?;
    if dataset.count(held_out)?.len() == 0 || counts.validation_rows == counts.len() {
        return Ok(Vec::new());
    }
    let loss_stats = &measure_loss(dataset, rows, counts)?;
    let fit =
        fit_once(FitRows { dataset, loss_stats, rows, counts, test_rows: Some(held_out), n_regions: 1 }, structure)?;
    let predictions = fit.ensemble.test_predictions.expect("the fit has test rows");

    let mut metrics = Metric::for_objective(&dataset.task.objective, dataset.task.labels.len());
    metrics.extend(dataset.job.config.metric.filter(|metric| !metrics.contains(metric)));
    let mut scores = Vec::new();
    for metric in metrics {
        let value = metric.evaluate_for_objective(&loss_stats.objective, &predictions.as_rows())?;
        scores.push(FoldScore { fold: *fold, metric, value });
    }
    // A target of 0 and 1 may be a count, for which other groups of the same query get a regression. It therefore
    // gets the metrics of a regression too.
    if dataset.task.is_inferred_classifier {
        for &metric in Metric::REGRESSION.iter() {
            let value = metric.evaluate(&predictions.as_rows(), &MetricParams::DEFAULT)?;
            scores.push(FoldScore { fold: *fold, metric, value });
        }
    }
    Ok(scores)
}

/// Returns the folds in the option `fold`, whose column is called `name`.
fn given_folds(dataset: &BinnedDataset, name: &str) -> Result<Vec<Fold>> {
    let (given, limit) = (&dataset.fold_summary, limits::FOLDS);
    ensure!(!given.has_fraction, Data, "fold '{name}' must hold whole numbers.");
    ensure!(!given.splits_a_group, Data, "fold '{name}' parts rows that the option 'group' keeps together.");
    ensure!(given.numbers.len() <= limit, Limit, "the folds in '{name}' are past the limit of {limit}");
    let to_fold = |&number: &i64| Fold { number, split: dataset.rows.split(&FoldAssignment::FoldColumn, number) };
    Ok(given.numbers.iter().map(to_fold).collect())
}

/// Returns forward folds for a table in time, and otherwise random folds of its rows or its groups.
fn choose_folds(dataset: &BinnedDataset, structure: &Structure) -> Result<Vec<Fold>> {
    let config = dataset.job.config;
    let n_folds = config.folds.unwrap_or(DEFAULT_FOLDS);
    let by_group = config.has_group() || structure.needs_other_entities();
    let splits = match &structure.timeline {
        Some(timeline) => forward_folds(dataset, timeline, n_folds, by_group)?,
        None => {
            let assignment = assign_folds(dataset, &dataset.rows, n_folds, by_group, config.seed)?;
            (0..n_folds as i64).map(|fold| dataset.rows.split(&assignment, fold)).collect()
        }
    };
    Ok(splits.into_iter().zip(1..).map(|(split, number)| Fold { number, split }).collect())
}

/// Returns a split for each of the latest periods, in order of time. With `by_group`, each holds out different groups.
fn forward_folds(
    dataset: &BinnedDataset,
    timeline: &Timeline,
    n_folds: usize,
    by_group: bool,
) -> Result<Vec<RowSplit>> {
    let periods = choose_periods(dataset, timeline, n_folds, FORWARD_FRACTION / n_folds as f64);
    let to_split = |(index, &period)| {
        let split = forward_split(dataset, &dataset.rows, period);
        let mut choices = if by_group { separate_groups(dataset, split)? } else { vec![split] };
        Ok(choices.swap_remove(index % choices.len()))
    };
    periods.iter().rev().enumerate().map(to_split).collect()
}
