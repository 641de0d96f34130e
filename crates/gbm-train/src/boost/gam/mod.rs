//! A smooth start: an additive model of all the features at once, for boosting to go on from.
//!
//! Trees need many rows to follow a slope, and a ridge regression few. This one needs only the root's histogram, and
//! its effects are constant within each bin, so they become ordinary trees.

mod basis;
mod lbfgs;
mod prior;
mod regression;
mod solver;

use gbm_base::{ErrorKind, Result};
use gbm_model::model::ObjectiveKind;
use gbm_shard::Role;
use gbm_tree::binning::FeatureBins;
use gbm_tree::loss::Step;
use gbm_tree::tree::{Staircase, TreeStructure};
use regression::Regression;

use super::scores::Scores;
use crate::input::BinnedDataset;

/// A step must gain this share of what a split gains by chance. Finer ones would only slow prediction.
const MIN_GAIN: f64 = 0.05;

/// One feature's effect: for each output, a tree and the values of its leaves.
pub(super) type GamRound = Vec<(TreeStructure, Vec<f64>)>;

/// The gradients must be up to date, with `loss` as that of the training rows. It leaves them as they were.
pub(super) fn fit(
    dataset: &BinnedDataset,
    column_bins: &[FeatureBins],
    scores: &mut Scores,
    loss: f64,
) -> Result<Vec<GamRound>> {
    let kind = &dataset.task.objective;
    let has_no_curvature = scores.objective.step() == Step::Search
        || matches!(kind, ObjectiveKind::Hinge | ObjectiveKind::LambdaRank | ObjectiveKind::Custom { .. });
    if has_no_curvature {
        return Ok(Vec::new());
    }
    let Some(mut regression) = Regression::new(dataset, column_bins, scores)? else { return Ok(Vec::new()) };
    let solved = solver::solve(&mut regression, scores, loss);
    scores.blend(Role::Train, &[], 0.0)?;
    scores.update_gradients()?;
    let (coefficients, slope) = match solved {
        // A step has thrown some row's loss beyond what a float holds. Trees take bounded steps, and will do.
        Err(error) if error.kind() == ErrorKind::Data => return Ok(Vec::new()),
        Ok((_, slope)) if slope.loss >= loss => return Ok(Vec::new()),
        solved => solved?,
    };

    let mut layers: Vec<GamRound> = Vec::new();
    for term in &regression.terms {
        let tree = |(own, curvature): (&[f64], &f64)| {
            let mut values = term.effect(own);
            // The first trees carry the intercepts.
            values.iter_mut().filter(|_| layers.is_empty()).for_each(|value| *value += own[0]);
            Staircase {
                column: term.column,
                feature_bins: &column_bins[term.column],
                rows: &term.rows,
                values: &values,
                curvature: curvature / scores.rows as f64,
                min_gain: MIN_GAIN * slope.dispersion,
            }
            .tree()
        };
        let layer: GamRound = coefficients.chunks(regression.squares.len()).zip(&slope.curvatures).map(tree).collect();
        if layer.iter().any(|(structure, _)| structure.leaves() > 1) {
            layers.push(layer);
        }
    }
    Ok(layers)
}
