//! Measures how widely the targets vary, for the defaults that must be in their units.

use gbm_base::Result;
use gbm_tree::loss::Totals;

use super::scores::{Scores, Sets};
use crate::input::{BinnedDataset, LossStats};

/// The median distance of the targets from their median, or the mean distance where that is zero.
/// The goal must be the absolute error.
pub(crate) fn typical_deviation(prepared: &BinnedDataset, goal: &LossStats, sets: Sets) -> Result<f64> {
    let mut scores = Scores::new(prepared, goal, sets)?;
    scores.add(scores.totals(scores.tree(0, 0), &[0]).quantiles(0.5)?)?;
    let median = scores.totals(scores.tree(0, 0), &[0]).deviations()?[0];
    Ok([median, scores.update_gradients()?].into_iter().find(|&size| size > 0.0).unwrap_or(1.0))
}

fn at_start<'a>(prepared: &'a BinnedDataset, goal: &'a LossStats, sets: Sets) -> Result<Scores<'a>> {
    let mut scores = Scores::new(prepared, goal, sets)?;
    scores.start()?;
    scores.update_gradients().and(Ok(scores))
}

/// The sum of the squared gradients over that of the hessians, at the starting scores.
pub(crate) fn dispersion(prepared: &BinnedDataset, goal: &LossStats, sets: Sets) -> Result<f64> {
    Ok(at_start(prepared, goal, sets)?.dispersion(0))
}

/// At the starting scores, or 1 if there is no curvature there.
pub(crate) fn mean_hessian(prepared: &BinnedDataset, goal: &LossStats, sets: Sets) -> Result<f64> {
    Ok(Some(at_start(prepared, goal, sets)?.mean_hessian()).filter(|own| own.is_normal()).unwrap_or(1.0))
}
