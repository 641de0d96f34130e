//! Fits a weight to each term, by a ridge regression of the rows' Newton steps.
//!
//! As with TF-IDF, a rare term may weigh more than a common one. The penalty falls for as long as that improves the scores
//! out of fold, and each fit goes on from the last by conjugate gradients.

use std::array::from_fn;
use std::borrow::Cow;

use gbm_base::Result;
use gbm_shard::requests::text_features::{EvaluateTermWeights, TermWeightGradients, TextFeatureId};
use gbm_shard::{Shard, TermWeights};
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::loss::gradients::GradientSum;

/// In rows, for a term of the usual rarity in a row whose terms make a vector of length 1.
const PENALTIES: [f64; 6] = [8.0, 2.5, 0.8, 0.2, 0.04, 0.008];
const STEPS: usize = 7;
/// A lower penalty must gain this many times what the last did.
const MIN_PROGRESS: f64 = 1.003;
/// A score must gain this many times what a split does by chance.
const MIN_GAIN: f64 = 3.0;

type Lanes = [f64; FOLDS];

pub(super) struct Ridge<'a> {
    pub shard: &'a dyn Shard,
    pub bags: TextFeatureId,
    pub output: usize,
    /// Of each term, and then of all the rows.
    pub sums: &'a [GradientSum<i64>],
    /// The terms that may have a weight.
    pub known: &'a [usize],
    pub is_free_text: bool,
}

/// One weight: a term's, or the intercept.
struct Unknown {
    code: usize,
    /// The factor on the penalty, and roughly the loss's own curvature.
    penalty: f64,
    curvature: f64,
    weight: Lanes,
    /// The loss's gradient there.
    gradient: Lanes,
    direction: Lanes,
}

impl Ridge<'_> {
    /// `None` if the terms tell no more than `chance` would.
    pub fn fit(&self, chance: f64) -> Result<Option<TermWeights>> {
        let (mut unknowns, mut best) = (self.unknowns(), None);
        self.measure(&mut unknowns)?;
        for penalty in PENALTIES {
            self.descend(&mut unknowns, penalty)?;
            let gain = self.measure(&mut unknowns)?;
            if !(gain.is_finite() && gain > best.as_ref().map_or(MIN_GAIN * chance, |(best, _)| MIN_PROGRESS * best)) {
                break;
            }
            best = Some((gain, self.weights(&unknowns, 0.0)));
        }
        Ok(best.map(|(_, weights)| weights))
    }

    fn unknowns(&self) -> Vec<Unknown> {
        let (intercept, all) = (self.sums.len() - 1, self.sums[self.sums.len() - 1]);
        let (rows, hessian) =
            (|code: usize| self.sums[code].rows as f64, |code: usize| self.sums[code].hessian.max(1) as f64);
        let rarity = |code: usize| (1.0 + libm::log(all.rows as f64 / rows(code))).powi(2);
        let uses: f64 = self.known.iter().map(|&code| rows(code)).sum();
        let usual = self.known.iter().map(|&code| rows(code) * rarity(code)).sum::<f64>() / uses;
        // The squares of what a term counts for in a row, and of the length of the row's vector.
        let (count, row) = (uses / all.rows as f64, hessian(intercept) / all.rows as f64);
        let (term, length) = if self.is_free_text { (1.0 / count.max(1.0), 1.0) } else { (1.0, count) };
        let unknown = |code, penalty, curvature| {
            let (weight, gradient, direction) = Default::default();
            Unknown { code, penalty, curvature, weight, gradient, direction }
        };
        let terms =
            self.known.iter().map(|&code| unknown(code, row * length * usual / rarity(code), term * hessian(code)));
        terms.chain([unknown(intercept, 0.0, hessian(intercept))]).collect()
    }

    /// Takes some steps of conjugate gradients, in each lane.
    fn descend(&self, unknowns: &mut [Unknown], penalty: f64) -> Result<()> {
        let ratio = |above: Lanes, below: Lanes| -> Lanes {
            from_fn(|at| if below[at] > 0.0 { above[at] / below[at] } else { 0.0 })
        };
        let residual = |own: &Unknown, at: usize| -(own.gradient[at] + penalty * own.penalty * own.weight[at]);
        let scaled = |own: &Unknown, at: usize| residual(own, at) / (own.curvature + penalty * own.penalty);
        let mut last = [0.0; FOLDS];
        for _ in 0..STEPS {
            let size = total(unknowns, |own, at| residual(own, at) * scaled(own, at));
            let kept = ratio(size, std::mem::replace(&mut last, size));
            unknowns
                .iter_mut()
                .for_each(|own| own.direction = from_fn(|at| scaled(own, at) + kept[at] * own.direction[at]));

            // The loss is quadratic, so the gradient one whole step on tells that at any step.
            let beyond = self.slope(self.weights(unknowns, 1.0))?.gradients;
            let change =
                |own: &Unknown, at: usize| beyond[own.code][at] as f64 / EvaluateTermWeights::UNITS - own.gradient[at];
            let curvature = total(unknowns, |own, at| {
                own.direction[at] * (change(own, at) + penalty * own.penalty * own.direction[at])
            });
            let step = ratio(size, curvature);
            for own in &mut *unknowns {
                own.gradient = from_fn(|at| own.gradient[at] + step[at] * change(own, at));
                own.weight = from_fn(|at| own.weight[at] + step[at] * own.direction[at]);
            }
        }
        Ok(())
    }

    /// Sets the gradients, and gives what the scores out of fold gain at their best scale.
    fn measure(&self, unknowns: &mut [Unknown]) -> Result<f64> {
        let slope = self.slope(self.weights(unknowns, 0.0))?;
        unknowns.iter_mut().for_each(|own| {
            own.gradient = slope.gradients[own.code].map(|own| own as f64 / EvaluateTermWeights::UNITS)
        });
        Ok((slope.linear_term.min(0) as f64).powi(2) / slope.quadratic_term.max(1) as f64 / EvaluateTermWeights::UNITS)
    }

    fn slope(&self, weights: TermWeights) -> Result<TermWeightGradients> {
        self.shard.ask(&EvaluateTermWeights {
            text_feature: self.bags,
            output: self.output,
            weights: Cow::Owned(weights),
        })
    }

    /// Those at a share of each direction further on.
    fn weights(&self, unknowns: &[Unknown], step: f64) -> TermWeights {
        let mut weights = vec![[0.0; FOLDS]; self.sums.len()];
        unknowns
            .iter()
            .for_each(|own| weights[own.code] = from_fn(|at| (own.weight[at] + step * own.direction[at]) as f32));
        TermWeights(weights)
    }
}

fn total(unknowns: &[Unknown], term: impl Fn(&Unknown, usize) -> f64) -> Lanes {
    unknowns.iter().fold([0.0; FOLDS], |sums, own| from_fn(|at| sums[at] + term(own, at)))
}
