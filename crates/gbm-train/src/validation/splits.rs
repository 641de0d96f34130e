//! Divides rows into a holdout or folds. Each gets its share of every label, and keeps groups and copies whole.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::quantile;
use gbm_shard::requests::counts::{ProbeKeys, RowCounts};
use gbm_shard::{FoldAssignment, RowShuffle, RowSplit, Selection};

use super::groups::{self, count_groups};
use crate::input::BinnedDataset;

/// The rows to hold out, and the others. There must be two rows, or two groups; each side then gets at least one.
pub(super) fn train_test_split(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    share: f64,
    seed: u64,
) -> Result<RowSplit> {
    let wanted = ((counts.len() as f64 * share).round() as usize).clamp(1, counts.len() - 1);
    if dataset.job.config.has_group() {
        return Ok(rows.split(&groups::carve(count_groups(dataset, rows)?, wanted, seed), 0));
    }
    let held_out_of = |rows: usize| (rows as f64 * wanted as f64 / counts.len() as f64).round() as usize;
    let sizes = |before: usize, own: usize| vec![held_out_of(before + own) - held_out_of(before)];
    let divide = |copies| {
        by_keys(dataset, rows, counts, RowShuffle { seed, copies_together: copies }, sizes)
            .map(|own| rows.split(&own, 0))
    };
    let sides = divide(dataset.copies_together)?;
    // A tiny holdout may be too small for all the copies of any row.
    if dataset.copies_together > 1 && dataset.count(&sides.held_out)?.len() == 0 { divide(1) } else { Ok(sides) }
}

/// Divides some rows into `count` parts.
pub(crate) fn assign_folds(
    dataset: &BinnedDataset,
    rows: &Selection,
    count: usize,
    seed: u64,
) -> Result<FoldAssignment> {
    if dataset.job.config.has_group() {
        return Ok(groups::folds(count_groups(dataset, rows)?, count, dataset.strata(), seed));
    }
    // As when cards are dealt: each label goes on from the fold at which the last one stopped.
    let dealt = |rows: usize, fold: usize| (rows + count - 1 - fold) / count;
    let sizes = |before, own| (0..count - 1).map(|fold| dealt(before + own, fold) - dealt(before, fold)).collect();
    by_keys(
        dataset,
        rows,
        &dataset.count(rows)?,
        RowShuffle { seed: mix(seed), copies_together: dataset.copies_together },
        sizes,
    )
}

/// Cuts each stratum in the order of its keys. From the rows of the earlier strata and its own, `sizes` gives those of
/// each part but the last.
fn by_keys(
    dataset: &BinnedDataset,
    rows: &Selection,
    counts: &RowCounts,
    shuffle: RowShuffle,
    sizes: impl Fn(usize, usize) -> Vec<usize>,
) -> Result<FoldAssignment> {
    let (strata, mut before, mut wanted) = (dataset.strata(), 0, Vec::new());
    for (stratum, &own) in counts.rows.iter().enumerate() {
        let mut below = 0;
        for size in sizes(before, own) {
            below += size;
            // The next part begins with the row after those below it.
            wanted.extend((below < own).then_some((stratum, (below as f64 + 1.5) / own as f64)));
        }
        before += own;
    }
    let found = quantile::find(wanted.iter().copied(), |probes| {
        dataset.shard.ask(&ProbeKeys { selection: Cow::Borrowed(rows), strata, shuffle, probes: probes.into() })
    })?;
    let mut starts = vec![Vec::new(); strata];
    wanted.iter().zip(found).for_each(|(&(stratum, _), keys)| starts[stratum].extend(keys.map(|[key, _]| key)));
    Ok(FoldAssignment::ByKey { shuffle, fold_starts: starts })
}
