//! Forward folds: each holds out the rows of one period, and trains on the rows before that period.

use gbm_base::Result;
use gbm_shard::{FoldAssignment, RowSplit, Selection};

use super::groups::{self, count_groups};
use super::timeline::Timeline;
use crate::input::BinnedDataset;

/// The default holdout of the latest rows is this fraction of any table, since it must reach far enough ahead.
pub(super) const LATER_FRACTION: f64 = 0.2;
/// A fold must leave at least this fraction of the rows for training.
const MIN_TRAIN_FRACTION: f64 = 0.1;
/// To validate on other groups, the groups that reach the period are divided into this many folds.
const GROUP_FOLDS: usize = 3;
/// If those groups have no more than this fraction of the earlier rows, they are all held out at once.
const MAX_FRACTION_TO_DROP: f64 = 0.15;

/// The rows at or after `start`, and before `end` if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    pub start: f64,
    end: Option<f64>,
}

/// Returns up to `count` periods to hold out, starting with the latest. Each has about `fraction` of the rows.
///
/// A period is left out if too few rows come before it and its gap.
pub(crate) fn choose_periods(dataset: &BinnedDataset, timeline: &Timeline, count: usize, fraction: f64) -> Vec<Period> {
    let min_train_rows = (MIN_TRAIN_FRACTION.min((1.0 - fraction) / 2.0) * timeline.rows as f64).max(1.0);
    let has_training_rows = |&start: &f64| timeline.rows_before(training_end(dataset, start)) as f64 >= min_train_rows;
    let mut starts = timeline.latest_periods(count, fraction);
    starts.retain(has_training_rows);
    // After a long gap, there may still be room for a shorter period.
    for shorter in [fraction / 2.0, fraction / 4.0] {
        if starts.is_empty() {
            starts.extend(timeline.latest_periods(1, shorter).into_iter().filter(has_training_rows));
        }
    }
    let ends = [None].into_iter().chain(starts.iter().copied().map(Some));
    starts.iter().zip(ends).map(|(&start, end)| Period { start, end }).collect()
}

/// Returns the time before which rows may be fitted, if the held-out period begins at `start`.
fn training_end(dataset: &BinnedDataset, start: f64) -> f64 {
    let gap = dataset.time.as_ref().and_then(|time| time.gap);
    gap.map_or(start, |gap| gap.latest_known_at(start).next_up().min(start))
}

/// Holds out the `rows` in `period`, and trains on those before it and its gap.
pub(crate) fn forward_split(dataset: &BinnedDataset, rows: &Selection, period: Period) -> RowSplit {
    let since = |rows: &Selection, time: f64| rows.split(&FoldAssignment::Since(time), 1);
    let later = since(rows, period.start).held_out;
    RowSplit {
        held_out: period.end.map_or(later.clone(), |end| since(&later, end).train),
        train: since(rows, training_end(dataset, period.start)).train,
    }
}

/// Narrows a forward split so that no group is on both sides. Returns one or more splits, of which each holds out some
/// of the groups. If there are too few groups for that, it returns `split` as it is.
pub(crate) fn separate_groups(dataset: &BinnedDataset, split: RowSplit) -> Result<Vec<RowSplit>> {
    let n_folds = if groups_span(dataset, &split)? { GROUP_FOLDS } else { 1 };
    let later_groups = count_groups(dataset, &split.held_out)?;
    let n_folds = n_folds.min(later_groups.len());
    let assignment = groups::assign_folds(later_groups, n_folds, dataset.strata(), dataset.job.config.seed);
    let mut splits = Vec::new();
    for fold in 0..n_folds as i64 {
        let (held_out, train) =
            (split.held_out.split(&assignment, fold).held_out, split.train.split(&assignment, fold).train);
        if dataset.count(&train)?.len() > 0 && dataset.count(&held_out)?.len() > 0 {
            splits.push(RowSplit { held_out, train });
        }
    }
    Ok(if splits.is_empty() { vec![split] } else { splits })
}

/// Whether many of the groups among the latest of `rows` have earlier rows too.
pub(crate) fn groups_recur(dataset: &BinnedDataset, rows: &Selection, timeline: &Timeline) -> Result<bool> {
    let period = choose_periods(dataset, timeline, 1, LATER_FRACTION).pop();
    period.map_or(Ok(false), |period| groups_span(dataset, &forward_split(dataset, rows, period)))
}

/// Whether the held-out groups have more than a few of the training rows.
fn groups_span(dataset: &BinnedDataset, split: &RowSplit) -> Result<bool> {
    let later_groups = groups::assign_folds(count_groups(dataset, &split.held_out)?, 1, dataset.strata(), 0);
    let shared_rows = dataset.count(&split.train.split(&later_groups, 0).held_out)?.len();
    Ok(shared_rows as f64 > MAX_FRACTION_TO_DROP * dataset.count(&split.train)?.len() as f64)
}
