//! A user's formula as an objective.

use std::ops::Range;

use gbm_base::error::shortened;
use gbm_base::numeric::simd::dispatch;
use gbm_base::{Error, Result, error};
use gbm_model::formula::{Formula, Link, Shape};

use super::line_search::{LineSearch, Precision};
use super::pointwise::minimiser;
use super::{Moments, Objective, Step, Terms, Totals};

/// Under a link, a score where the targets are all at one end of its range: that of a prediction of a billionth.
const FARTHEST_START: f64 = 20.7;

pub(super) struct FormulaLoss(pub Formula);

impl Objective for FormulaLoss {
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>> {
        if self.step() != Step::Search {
            let (score, at) = (minimiser(rows)?, |score| rows.moments(&[Some(score)]).map(|sums| sums[0][0]));
            let margin = 1e-6 * (1.0 + score.abs());
            if at(score - margin)? < 0.0 && at(score + margin)? > 0.0 {
                return Ok(vec![score]);
            }
        }
        self.scan(rows).map(|score| vec![score])
    }

    fn search(&self, _: usize, leaves: &dyn Totals) -> Result<Vec<f64>> {
        let mut scales = leaves.deviations()?;
        let widest = Some(scales.iter().fold(0.0, |widest: f64, &own| widest.max(own))).filter(|&own| own > 0.0);
        scales.iter_mut().filter(|own| **own == 0.0).for_each(|own| *own = widest.unwrap_or(1.0));
        // A score on a log scale is not in the target's units, and a long step there would throw a prediction far out.
        let (scales, reach) =
            if self.0.link == Link::Identity { (scales, 64.0) } else { (vec![0.5; scales.len()], 8.0) };
        LineSearch { origin: 0.0, reach, precision: Precision::LEAF }.run(leaves, &scales)
    }

    fn step(&self) -> Step {
        match self.0.shape {
            Shape::Curved { .. } if self.0.link == Link::Identity => Step::Newton,
            Shape::Curved { .. } => Step::BoundedNewton,
            _ => Step::Search,
        }
    }

    fn moments(
        &self,
        targets: &[f64],
        scores: &[f64],
        [gradients, hessians, losses]: &mut Moments,
    ) -> &'static [usize] {
        self.evaluate(targets, scores, losses, gradients, hessians);
        if self.step() == Step::Search { &[0, 2] } else { &[0, 1, 2] }
    }

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms) {
        let Terms { loss, gradients, hessians } = terms;
        self.evaluate(&target[rows.clone()], &scores[0][rows], loss, &mut gradients[0], &mut hessians[0]);
        match self.0.shape {
            // As for the built-in Poisson loss.
            Shape::Curved { is_count: true, .. } => hessians[0].iter_mut().for_each(|hessian| *hessian *= 2.0),
            Shape::Curved { .. } => {}
            _ => hessians[0].fill(1.0),
        }
    }
}

impl FormulaLoss {
    /// At a cusp, where the loss is finite and a derivative is not, that derivative counts as zero.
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

    /// The best constant, from the best of some that lie ever farther from the targets.
    fn scan(&self, rows: &dyn Totals) -> Result<f64> {
        let (is_linked, mut centre, mut spread) = (self.0.link != Link::Identity, 0.0, 1.0);
        let distances: &[f64] =
            if is_linked { &[0.0, 1.0, 3.0, 8.0, 20.0, 60.0, 200.0] } else { &[0.0, 0.5, 2.0, 16.0, 1e3, 1e6, 1e12] };
        if !is_linked {
            let [low, middle, high] = [0.1, 0.5, 0.9].map(|level| rows.quantiles(level).map(|found| found[0]));
            centre = middle?;
            spread = [high? - low?, centre.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        }
        let mut tried = Vec::new();
        for distance in distances.iter().flat_map(|&own| [own, -own]).skip(1) {
            tried.push((distance, rows.moments(&[Some(centre + spread * distance)])?[0][2]));
        }
        tried.retain(|(_, loss)| !loss.is_nan() && *loss != f64::INFINITY);
        let Some(&(distance, least)) = tried.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return Err(self.fault(rows, centre)?);
        };
        let is_farthest = |own: f64| own.abs() == distances[distances.len() - 1];
        let falls_away = distance.abs() > 3.0 && tried.iter().any(|&(own, loss)| is_farthest(own) && loss <= least);
        if least == f64::NEG_INFINITY && !falls_away {
            return Err(self.fault(rows, centre + spread * distance)?);
        }
        if falls_away && is_linked && rows.has_one_target() {
            return Ok(FARTHEST_START * distance.signum());
        }
        if falls_away {
            return Err(error!(
                Data,
                "the loss has no minimum: it goes on falling as the prediction {}. Check {}the signs in {}",
                if distance > 0.0 { "rises" } else { "falls" },
                if is_linked { "that the link can reach the targets, and " } else { "" },
                shortened(&self.0.text)
            ));
        }
        let search = LineSearch { origin: centre + spread * distance, reach: 1e7, precision: Precision::START };
        Ok(search.run(rows, &[spread * distance.abs().max(1.0) / 4.0])?[0])
    }

    fn fault(&self, rows: &dyn Totals, step: f64) -> Result<Error> {
        let overflow = || error!(Data, "the loss is too large to add up. Rescale the target, the weight or the loss.");
        Ok(rows.first_fault(step)?.map_or_else(overflow, |[target, score]| self.0.fault_at_score(target, score)))
    }
}
