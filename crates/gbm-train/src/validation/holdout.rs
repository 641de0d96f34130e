//! Decides whether a fit has validation rows, and which rows those are.

use gbm_base::{Result, ensure};
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::{FoldAssignment, RowSplit, Selection, Together};

use super::forward::{LATER_FRACTION, choose_periods, forward_split, separate_groups};
use super::groups::count_groups;
use super::splits::{assign_folds, train_test_split};
use super::timeline::Timeline;
use crate::input::BinnedDataset;

/// With fewer rows or groups than these, holding some out costs more accuracy than validation gains.
const MIN_ROWS: usize = 50;
const MIN_GROUPS: usize = 4;
/// The default holdout of random rows aims for this many rows, but is from 5% to 20% of the table.
const DEFAULT_HOLDOUT_ROWS: f64 = 100_000.0;
/// A search that validates on several random folds takes them from a division into this many.
const SEARCH_FOLDS: usize = 5;

/// Where the validation rows come from. With `by_group`, no group has both training and validation rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holdout {
    /// There are no validation rows.
    None,
    /// The option `validation` marks them.
    Marked,
    /// They are a random `fraction` of the rows.
    Random { fraction: f64, by_group: bool },
    /// They are the latest `fraction` of the rows.
    Later { fraction: f64, by_group: bool },
}

impl Holdout {
    /// Returns the fraction of the rows that training holds out, if it chooses those rows itself.
    pub fn fraction(self) -> Option<f64> {
        match self {
            Self::None | Self::Marked => None,
            Self::Random { fraction, .. } | Self::Later { fraction, .. } => Some(fraction),
        }
    }

    pub fn is_by_group(self) -> bool {
        matches!(self, Self::Random { by_group: true, .. } | Self::Later { by_group: true, .. })
    }

    pub fn is_later(self) -> bool {
        matches!(self, Self::Later { .. })
    }

    /// Returns this holdout, changed to keep each group on one side.
    pub fn by_group(self) -> Self {
        match self {
            Self::None | Self::Marked => self,
            Self::Random { fraction, .. } => Self::Random { fraction, by_group: true },
            Self::Later { fraction, .. } => Self::Later { fraction, by_group: true },
        }
    }

    /// Returns which of `rows` cross fitting must keep together, so that it divides them as this holdout does.
    pub fn together(self, dataset: &BinnedDataset, rows: &Selection) -> Result<Together> {
        Ok(match self {
            _ if self.is_by_group() => Together::Groups,
            Self::Later { .. } => Timeline::measure(dataset, rows)?.keep_periods_together(),
            _ => dataset.together,
        })
    }
}

/// Returns the kind of holdout that the options and the number of `rows` call for.
pub(crate) fn choose_holdout(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    notes: &mut Vec<String>,
) -> Result<Holdout> {
    let config = dataset.job.config;
    if counts.validation_rows > 0 {
        return Ok(Holdout::Marked);
    }
    if config.columns.validation.is_some() {
        notes.push("The option validation marks no usable row.".into());
    }
    if !config.wants_holdout() {
        if config.has_group() && dataset.task.objective != ObjectiveKind::LambdaRank {
            notes
                .push("With no holdout, the option group only affects features with more categories than bins.".into());
        }
        return Ok(Holdout::None);
    }

    let (n_rows, by_group) = (dataset.observations(counts), config.has_group());
    let may_hold_out = n_rows >= MIN_ROWS || config.validation_fraction.is_some();
    // A gap shows that the user means to validate forward, even if the time was found among the features.
    if may_hold_out && (config.columns.time.is_some() || config.gap.is_some()) {
        match later_holdout(dataset, &Timeline::measure(dataset, rows)?)? {
            Some(holdout) => return Ok(if by_group { holdout.by_group() } else { holdout }),
            None => notes.push("Nearly all the rows have the same time, so no later rows could be held out.".into()),
        }
    }
    // Without the option `group`, each row is a group of its own.
    let n_groups = if by_group { count_groups(dataset, rows)?.len() } else { n_rows };
    if may_hold_out && n_groups >= if config.validation_fraction.is_some() { 2 } else { MIN_GROUPS } {
        let default_fraction = (DEFAULT_HOLDOUT_ROWS / counts.len() as f64).clamp(0.05, 0.2);
        return Ok(Holdout::Random { fraction: config.validation_fraction.unwrap_or(default_fraction), by_group });
    }
    let scarce = if n_groups < n_rows { "groups" } else { "rows" };
    notes.push(format!(
        "There were too few {scarce} for a holdout, so nothing was validated and training did not stop early."
    ));
    Ok(Holdout::None)
}

/// Returns a holdout of the latest rows, or `None` if too few rows come before the latest time.
/// Fails if only the option `gap` stands in the way.
pub(crate) fn later_holdout(dataset: &BinnedDataset, timeline: &Timeline) -> Result<Option<Holdout>> {
    let config = dataset.job.config;
    let fraction = config.validation_fraction.unwrap_or(LATER_FRACTION);
    let has_period = !choose_periods(dataset, timeline, 1, fraction).is_empty();
    ensure!(
        has_period || config.gap.is_none(),
        Data,
        "option 'gap' is '{}', which leaves too few rows to train on before the latest ones. \
         Give a longer history or, in place of 'time' and 'gap', give the customer's id as 'group'.",
        config.gap.as_deref().unwrap_or_default()
    );
    Ok(has_period.then_some(Holdout::Later { fraction, by_group: false }))
}

/// Returns the training and validation rows of each trial of a preset: up to `n_folds` splits of `rows`.
pub(crate) fn validation_splits(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    holdout: Holdout,
    n_folds: usize,
) -> Result<Vec<RowSplit>> {
    match holdout {
        Holdout::None => Ok(Vec::new()),
        Holdout::Marked => Ok(vec![rows.split(&FoldAssignment::ValidationMask, 1)]),
        Holdout::Random { fraction, by_group } => random_splits(dataset, rows, counts, fraction, by_group, n_folds),
        Holdout::Later { fraction, by_group } => later_splits(dataset, rows, fraction, by_group, n_folds),
    }
}

fn random_splits(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    fraction: f64,
    by_group: bool,
    n_folds: usize,
) -> Result<Vec<RowSplit>> {
    let seed = dataset.job.config.seed;
    let mut splits = Vec::new();
    if n_folds > 1 {
        // `cross_validate` may have chosen `rows` with `seed`, so these folds need a different seed.
        let assignment = assign_folds(dataset, rows, SEARCH_FOLDS, by_group, !seed)?;
        for split in (0..n_folds).map(|fold| rows.split(&assignment, fold as i64)) {
            // Large groups can leave a fold with no rows, or with most of the rows.
            let held_out_rows = dataset.observations(&dataset.count(&split.held_out)?);
            if (1..=dataset.observations(counts) / 2).contains(&held_out_rows) {
                splits.push(split);
            }
        }
    }
    if splits.len() < 2 {
        splits = vec![train_test_split(dataset, rows, counts, fraction, by_group, seed)?];
    }
    Ok(splits)
}

/// Returns forward splits, starting with the latest period. If groups span the periods, the splits instead hold out
/// different groups of that one period.
fn later_splits(
    dataset: &BinnedDataset,
    rows: &Selection,
    fraction: f64,
    by_group: bool,
    n_folds: usize,
) -> Result<Vec<RowSplit>> {
    let mut splits = Vec::new();
    for period in choose_periods(dataset, &Timeline::measure(dataset, rows)?, n_folds, fraction) {
        let split = forward_split(dataset, rows, period);
        if splits.len() < n_folds {
            splits.extend(if by_group { separate_groups(dataset, split)? } else { vec![split] });
        }
    }
    splits.truncate(n_folds);
    Ok(splits)
}
