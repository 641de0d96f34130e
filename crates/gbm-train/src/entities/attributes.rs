//! Finds a numeric feature that is a fixed attribute of each entity, such as a patient's height.
//!
//! With independent rows, the mean residual changes smoothly from one bin of a feature to the next, apart from sampling
//! noise. If each entity puts all its rows in one bin, the means jump more than that noise explains. The ratio of the
//! two is the *design effect*. It is `1 + (k - 1) * r` for entities of `k` rows whose residuals have the correlation
//! `r`, however many entities share a bin.

use std::cmp::Reverse;

use gbm_base::Result;
use gbm_base::numeric::Merge;
use gbm_shard::requests::residuals::{Cells, ResidualSums};

use super::ids::min_entities;
use super::probe::{Probe, dot, mean, squares_within};
use crate::input::BinnedDataset;

/// Only this many features are tested: those with the most values.
const MAX_CANDIDATES: usize = 16;
const MIN_DESIGN_EFFECT: f64 = 1.6;
const MIN_CORRELATION: f64 = 0.15;
/// The logarithm of the design effect must be this many standard errors above 0.
const MIN_STANDARD_ERRORS: f64 = 4.2;
/// That logarithm has a sampling variance of this, divided by the number of bins.
const LOG_VARIANCE: f64 = 3.9;
const MIN_BINS: usize = 12;
const MIN_BIN_ROWS: usize = 4;
/// A real effect may have a few steps, so the largest tenth of the jumps are lowered to the next largest. Under chance,
/// that lowers their mean to this.
const MEAN_OF_CLIPPED_JUMPS: f64 = 0.83;

pub(super) struct Candidate {
    column: usize,
    distinct_values: usize,
}

/// Returns the numeric columns that have many values, each of which repeats.
pub(super) fn candidates(dataset: &BinnedDataset, rows: usize) -> Vec<Candidate> {
    let to_candidate = |column: usize| {
        let bins = &dataset.mapper.columns[column];
        let distinct_values = dataset.repeated_values[bins.feature]?;
        let is_quantity = bins.edges.is_some() && !dataset.is_time_feature(bins.feature);
        (is_quantity && distinct_values >= min_entities(rows)).then_some(Candidate { column, distinct_values })
    };
    let mut candidates: Vec<Candidate> = (0..dataset.mapper.columns.len()).filter_map(to_candidate).collect();
    candidates.sort_by_key(|candidate| Reverse(candidate.distinct_values));
    candidates.truncate(MAX_CANDIDATES);
    candidates
}

/// Returns the column with the largest design effect, if that is too large for independent rows.
pub(super) fn find(dataset: &BinnedDataset, candidates: &[Candidate], probe: &Probe) -> Result<Option<usize>> {
    let sums = probe.sum(candidates.iter().map(|&Candidate { column, .. }| Cells::Bins { column }).collect())?;
    let test = |(&Candidate { column, distinct_values }, sums): (&Candidate, &Vec<ResidualSums>)| {
        let (present, missing) = sums.split_at(sums.len().min(dataset.mapper.columns[column].missing_bin));
        let [rows, missing_rows] = [present, missing].map(|bins| bins.iter().map(|bin| bin.rows).sum::<usize>());
        let bins = merge_small_bins(present, MIN_BIN_ROWS.max(rows / 360));
        // Entities have rows in similar numbers. The sizes of a product, say, are mostly a few common ones.
        let squares: f64 = present.iter().map(|bin| (bin.rows as f64).powi(2)).sum();
        let effective_bins = (rows as f64).powi(2) / squares;
        let is_spread = effective_bins >= min_entities(rows).min(present.len() / 2) as f64;
        if bins.len() < MIN_BINS || missing_rows > rows || !is_spread {
            return None;
        }
        let effect = design_effect(&bins);
        let is_beyond_chance = libm::log(effect) >= MIN_STANDARD_ERRORS * (LOG_VARIANCE / bins.len() as f64).sqrt();
        let min_effect = 1.0 + (rows as f64 / distinct_values as f64 - 1.0) * MIN_CORRELATION;
        (is_beyond_chance && effect >= min_effect.max(MIN_DESIGN_EFFECT)).then_some((column, effect))
    };
    let passed = candidates.iter().zip(&sums).filter_map(test);
    Ok(passed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(column, _)| column))
}

/// Merges neighbouring bins until each has `min_rows`. The last rows are dropped if they are fewer.
fn merge_small_bins(bins: &[ResidualSums], min_rows: usize) -> Vec<ResidualSums> {
    let (mut merged, mut open) = (Vec::new(), ResidualSums::default());
    for &bin in bins {
        open.merge(bin);
        if open.rows >= min_rows {
            merged.push(std::mem::take(&mut open));
        }
    }
    merged
}

/// Returns how far each bin's mean lies from the line between its neighbours' means, squared, as a multiple of what
/// independent rows would give.
fn design_effect(bins: &[ResidualSums]) -> f64 {
    let variance = |bins: &[ResidualSums]| {
        bins.iter().map(squares_within).sum::<f64>() / bins.iter().map(|bin| bin.rows - 1).sum::<usize>() as f64
    };
    let overall_variance = variance(bins);
    let relative_jump = |three: &[ResidualSums]| {
        let [before, middle, after] = [0, 1, 2].map(|index| mean(&three[index]));
        let jump = std::array::from_fn(|part| middle[part] - before[part].midpoint(after[part]));
        let sampling: f64 = three.iter().zip([0.25, 1.0, 0.25]).map(|(bin, factor)| factor / bin.rows as f64).sum();
        // The variance may change along the feature, but three bins alone measure it poorly. The 1 keeps it above 0.
        dot(jump, jump) / (sampling * (variance(three).midpoint(overall_variance) + 1.0))
    };
    let mut jumps: Vec<f64> = bins.windows(3).map(relative_jump).collect();
    jumps.sort_by(f64::total_cmp);
    let limit = jumps[jumps.len() * 9 / 10];
    jumps.iter().map(|jump| jump.min(limit)).sum::<f64>() / jumps.len() as f64 / MEAN_OF_CLIPPED_JUMPS
}
