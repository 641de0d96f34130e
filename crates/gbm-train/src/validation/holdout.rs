//! Decides whether a fit has validation rows, and which rows those are.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::{FoldAssignment, RowSplit, Selection};

use super::groups::count_groups;
use super::splits::{assign_folds, train_test_split};
use crate::input::BinnedDataset;

/// With fewer rows or groups than these, holding some out costs more accuracy than validation gains.
const MIN_ROWS: usize = 50;
const MIN_GROUPS: usize = 4;
/// The default holdout aims for this many rows, but is from 5% to 20% of the table.
const DEFAULT_HOLDOUT_ROWS: f64 = 100_000.0;
/// A search that validates on several folds takes them from a division into this many.
const SEARCH_FOLDS: usize = 5;

/// Where the validation rows come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holdout {
    /// There are no validation rows.
    None,
    /// The option `validation` marks them.
    Marked,
    /// They are a random `fraction` of the rows.
    Random { fraction: f64 },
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

    // Without the option `group`, each row is a group of its own.
    let n_groups = if config.has_group() { count_groups(dataset, rows)?.len() } else { counts.len() };
    let is_large_enough = counts.len() >= MIN_ROWS && n_groups >= MIN_GROUPS;
    if is_large_enough || (config.validation_fraction.is_some() && n_groups >= 2) {
        let default_fraction = (DEFAULT_HOLDOUT_ROWS / counts.len() as f64).clamp(0.05, 0.2);
        return Ok(Holdout::Random { fraction: config.validation_fraction.unwrap_or(default_fraction) });
    }
    let scarce = if n_groups < counts.len() { "groups" } else { "rows" };
    notes.push(format!(
        "There were too few {scarce} for a holdout, so nothing was validated and training did not stop early."
    ));
    Ok(Holdout::None)
}

/// Returns the training and validation rows of each trial of a preset: up to `n_folds` splits of `rows`.
pub(crate) fn validation_splits(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    holdout: Holdout,
    n_folds: usize,
) -> Result<Vec<RowSplit>> {
    let fraction = match holdout {
        Holdout::None => return Ok(Vec::new()),
        Holdout::Marked => return Ok(vec![rows.split(&FoldAssignment::ValidationMask, 1)]),
        Holdout::Random { fraction } => fraction,
    };
    let seed = dataset.job.config.seed;
    let mut splits = Vec::new();
    if n_folds > 1 {
        // `cross_validate` may have chosen `rows` with `seed`, so these folds need a different seed.
        let assignment = assign_folds(dataset, rows, SEARCH_FOLDS, !seed)?;
        for split in (0..n_folds).map(|fold| rows.split(&assignment, fold as i64)) {
            // Large groups can leave a fold with no rows, or with most of the rows.
            if (1..=counts.len() / 2).contains(&dataset.count(&split.held_out)?.len()) {
                splits.push(split);
            }
        }
    }
    if splits.len() < 2 {
        splits = vec![train_test_split(dataset, rows, counts, fraction, seed)?];
    }
    Ok(splits)
}
