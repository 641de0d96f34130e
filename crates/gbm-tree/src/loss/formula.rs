//! Turns a loss that the user wrote as a formula into an [`Objective`].

use std::ops::Range;

use gbm_base::error::shorten;
use gbm_base::numeric::simd::dispatch;
use gbm_base::{Error, Result, error};
use gbm_model::formula::{Formula, Link, LossShape};

use super::aggregates::RowAggregates;
use super::initial_score::find_zero_gradient;
use super::line_search::{LineSearch, Precision};
use super::objective::{LeafStep, LossBlock, Moments, Objective};

/// The absolute initial score when every target is at one end of the link's range. It is about `-ln(1e-9)`.
const MAX_INITIAL_SCORE: f64 = 20.7;
/// The distances from the centre at which [`FormulaLoss::scan_for_minimum`] tries the loss, in both directions. With a
/// link they are raw scores. Without one they are multiples of the residuals' spread.
const LINK_DISTANCES: [f64; 7] = [0.0, 1.0, 3.0, 8.0, 20.0, 60.0, 200.0];
const IDENTITY_DISTANCES: [f64; 7] = [0.0, 0.5, 2.0, 16.0, 1e3, 1e6, 1e12];

pub(super) struct FormulaLoss(pub Formula);

impl Objective for FormulaLoss {
    /// Tries Newton's method if the loss has a useful hessian. Scans for the minimum if it has none, or if that fails.
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>> {
        if self.leaf_step() != LeafStep::LineSearch {
            let score = find_zero_gradient(rows)?;
            let gradient_at = |score| -> Result<f64> { Ok(rows.sum_moments(&[Some(score)])?[0].first) };
            let margin = 1e-6 * (1.0 + score.abs());
            let is_minimum = gradient_at(score - margin)? < 0.0 && gradient_at(score + margin)? > 0.0;
            if is_minimum {
                return Ok(vec![score]);
            }
        }
        Ok(vec![self.scan_for_minimum(rows)?])
    }

    fn search_leaf_steps(&self, _: usize, leaves: &dyn RowAggregates) -> Result<Vec<f64>> {
        // A leaf's first stride is its median absolute residual. If that is zero, the largest among the leaves is used.
        let mut strides = leaves.median_absolute_residuals()?;
        let max_stride = strides.iter().copied().fold(0.0, f64::max);
        let fallback = if max_stride > 0.0 { max_stride } else { 1.0 };
        strides.iter_mut().filter(|stride| **stride == 0.0).for_each(|stride| *stride = fallback);
        // A score on a log scale is not in the target's units, and a long step would give an extreme prediction.
        let (strides, max_distance) =
            if self.0.link == Link::Identity { (strides, 64.0) } else { (vec![0.5; strides.len()], 8.0) };
        LineSearch { origin: 0.0, max_distance, precision: Precision::LEAF }.run(leaves, &strides)
    }

    fn leaf_step(&self) -> LeafStep {
        match self.0.shape {
            LossShape::Curved { .. } if self.0.link == Link::Identity => LeafStep::Newton,
            LossShape::Curved { .. } => LeafStep::BoundedNewton,
            _ => LeafStep::LineSearch,
        }
    }

    fn write_moments(
        &self,
        targets: &[f64],
        scores: &[f64],
        [gradients, hessians, losses]: &mut Moments,
    ) -> &'static [usize] {
        self.evaluate(targets, scores, losses, gradients, hessians);
        if self.leaf_step() == LeafStep::LineSearch { &[0, 2] } else { &[0, 1, 2] }
    }

    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock) {
        let LossBlock { loss, gradients, hessians } = out;
        self.evaluate(&targets[rows.clone()], &scores[0][rows], loss, &mut gradients[0], &mut hessians[0]);
        match self.0.shape {
            // The built-in Poisson loss doubles its hessian too, to shorten steps that tend to overshoot.
            LossShape::Curved { is_poisson_like: true, .. } => {
                hessians[0].iter_mut().for_each(|hessian| *hessian *= 2.0)
            }
            LossShape::Curved { .. } => {}
            _ => hessians[0].fill(1.0),
        }
    }
}

impl FormulaLoss {
    /// Runs the formula on some rows. A derivative that is not finite, as at a cusp, becomes zero.
    fn evaluate(
        &self,
        targets: &[f64],
        scores: &[f64],
        losses: &mut [f64],
        gradients: &mut [f64],
        hessians: &mut [f64],
    ) {
        self.0.derivatives.run(targets, scores, &mut [losses, gradients, hessians]);
        dispatch(
            #[inline(always)]
            |_| {
                for values in [gradients, hessians] {
                    values.iter_mut().for_each(|value| *value = if value.is_finite() { *value } else { 0.0 });
                }
            },
        );
    }

    /// Returns the constant score that minimises the loss. It tries scores ever farther from the targets, and then runs
    /// a line search from the best of them. It fails if the loss has no finite minimum.
    fn scan_for_minimum(&self, rows: &dyn RowAggregates) -> Result<f64> {
        let has_link = self.0.link != Link::Identity;
        let distances = if has_link { LINK_DISTANCES } else { IDENTITY_DISTANCES };
        let (mut centre, mut spread) = (0.0, 1.0);
        if !has_link {
            let [low, median, high] =
                [0.1, 0.5, 0.9].map(|level| rows.residual_quantiles(level).map(|by_set| by_set[0]));
            centre = median?;
            spread = [high? - low?, centre.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        }
        let mut trials = Vec::new();
        // The first distance is zero, which needs only one trial.
        for distance in distances.iter().flat_map(|&distance| [distance, -distance]).skip(1) {
            let loss = rows.sum_moments(&[Some(centre + spread * distance)])?[0].loss;
            trials.push((distance, loss));
        }
        trials.retain(|(_, loss)| !loss.is_nan() && *loss != f64::INFINITY);
        let Some(&(distance, min_loss)) = trials.iter().min_by(|(_, a), (_, b)| a.total_cmp(b)) else {
            return Err(self.non_finite_error(rows, centre)?);
        };
        let is_farthest = |distance: f64| distance.abs() == distances[distances.len() - 1];
        let is_lowest_at_an_end = trials.iter().any(|&(distance, loss)| is_farthest(distance) && loss <= min_loss);
        let keeps_falling = distance.abs() > 3.0 && is_lowest_at_an_end;
        if min_loss == f64::NEG_INFINITY && !keeps_falling {
            return Err(self.non_finite_error(rows, centre + spread * distance)?);
        }
        if keeps_falling && has_link && rows.has_constant_target() {
            return Ok(MAX_INITIAL_SCORE * distance.signum());
        }
        if keeps_falling {
            return Err(error!(
                Data,
                "the loss has no minimum: it goes on falling as the prediction {}. Check {}the signs in {}",
                if distance > 0.0 { "rises" } else { "falls" },
                if has_link { "that the link can reach the targets, and " } else { "" },
                shorten(&self.0.text)
            ));
        }
        let search =
            LineSearch { origin: centre + spread * distance, max_distance: 1e7, precision: Precision::INITIAL_SCORE };
        let first_stride = spread * distance.abs().max(1.0) / 4.0;
        Ok(search.run(rows, &[first_stride])?[0])
    }

    /// Returns the error that explains why the total loss is not finite with `step` added to the scores.
    fn non_finite_error(&self, rows: &dyn RowAggregates, step: f64) -> Result<Error> {
        let overflow = || error!(Data, "the loss is too large to add up. Rescale the target, the weight or the loss.");
        Ok(rows
            .find_non_finite_loss(step)?
            .map_or_else(overflow, |row| self.0.non_finite_error_at_score(row.target, row.score)))
    }
}
