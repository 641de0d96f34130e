//! Divides rows at random into a holdout or into folds.
//!
//! A *stratum* is the rows with one label, or all the rows of a regression. Unless groups are kept together, each
//! stratum is divided separately, so every fold has the same mix of labels.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::quantile;
use gbm_shard::requests::counts::{ProbeKeys, RowCounts};
use gbm_shard::{FoldAssignment, RowShuffle, RowSplit, Selection, Together};

use super::groups::{self, count_groups};
use crate::input::BinnedDataset;

/// Holds out about `fraction` of `rows`.
/// There must be at least two rows, or two groups, and each side gets at least one.
pub(super) fn train_test_split(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    fraction: f64,
    by_group: bool,
    seed: u64,
) -> Result<RowSplit> {
    if dataset.has_counts {
        // A different seed keeps this apart from the folds that `cross_validate` may have drawn from the same counts.
        return Ok(rows.split(&FoldAssignment::ByCount { seed: mix(!seed), fractions: vec![fraction] }, 0));
    }
    let holdout_rows = ((counts.len() as f64 * fraction).round() as usize).clamp(1, counts.len() - 1);
    if by_group {
        return Ok(rows.split(&groups::assign_holdout(count_groups(dataset, rows)?, holdout_rows, seed), 0));
    }
    // Rounding the running total, rather than each stratum's part, makes the parts add up to `holdout_rows`.
    let held_out_among = |rows: usize| (rows as f64 * holdout_rows as f64 / counts.len() as f64).round() as usize;
    let fold_sizes = |earlier_rows: usize, stratum_rows: usize| {
        vec![held_out_among(earlier_rows + stratum_rows) - held_out_among(earlier_rows)]
    };
    let split_by = |shuffle| Ok(rows.split(&assign_by_key(dataset, rows, counts, shuffle, fold_sizes)?, 0));
    let split = split_by(RowShuffle { seed, together: dataset.together })?;
    // A tiny holdout may be too small for all the copies of any row. The copies are then assigned separately.
    if dataset.together != Together::Copies(1) && dataset.count(&split.held_out)?.len() == 0 {
        return split_by(RowShuffle { seed, together: Together::Copies(1) });
    }
    Ok(split)
}

/// Divides `rows` into `n_folds` folds of about the same size.
pub(crate) fn assign_folds(
    dataset: &BinnedDataset,
    rows: &Selection,
    n_folds: usize,
    by_group: bool,
    seed: u64,
) -> Result<FoldAssignment> {
    if by_group {
        return Ok(groups::assign_folds(count_groups(dataset, rows)?, n_folds, dataset.strata(), seed));
    }
    if dataset.has_counts {
        return Ok(FoldAssignment::ByCount { seed, fractions: vec![1.0 / n_folds as f64; n_folds - 1] });
    }
    // The sizes are those of a round robin, in which each stratum continues from the fold where the last one stopped.
    let fold_rows_among = |rows: usize, fold: usize| (rows + n_folds - 1 - fold) / n_folds;
    let fold_sizes = |earlier_rows: usize, stratum_rows: usize| {
        let size = |fold| fold_rows_among(earlier_rows + stratum_rows, fold) - fold_rows_among(earlier_rows, fold);
        (0..n_folds - 1).map(size).collect()
    };
    let shuffle = RowShuffle { seed: mix(seed), together: dataset.together };
    assign_by_key(dataset, rows, &dataset.count(rows)?, shuffle, fold_sizes)
}

/// Orders each stratum's rows by their random keys, and cuts that order into consecutive folds.
///
/// `fold_sizes` takes the number of rows in all earlier strata and the number in this stratum. It returns how many of
/// this stratum's rows go to each fold but the last.
fn assign_by_key(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    shuffle: RowShuffle,
    fold_sizes: impl Fn(usize, usize) -> Vec<usize>,
) -> Result<FoldAssignment> {
    // Each cut is a stratum, and the quantile level of the key at which a fold starts.
    let mut cuts: Vec<(usize, f64)> = Vec::new();
    let mut earlier_rows = 0;
    for (stratum, &stratum_rows) in counts.rows.iter().enumerate() {
        let mut rows_before_cut = 0;
        for size in fold_sizes(earlier_rows, stratum_rows) {
            rows_before_cut += size;
            // The next fold starts with the row after the cut. The extra half row keeps rounding from missing that row.
            if rows_before_cut < stratum_rows {
                cuts.push((stratum, (rows_before_cut as f64 + 1.5) / stratum_rows as f64));
            }
        }
        earlier_rows += stratum_rows;
    }

    let strata = dataset.strata();
    let quantiles = quantile::find(cuts.iter().copied(), |probes| {
        dataset.shard.ask(&ProbeKeys { selection: Cow::Borrowed(rows), strata, shuffle, probes: probes.into() })
    })?;
    let mut fold_starts = vec![Vec::new(); strata];
    for (&(stratum, _), keys) in cuts.iter().zip(quantiles) {
        fold_starts[stratum].extend(keys.map(|[key, _]| key));
    }
    Ok(FoldAssignment::ByKey { shuffle, fold_starts })
}
