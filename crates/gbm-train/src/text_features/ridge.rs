//! Fits a weight to each term, by a ridge regression on the second-order expansion of the loss.
//!
//! The scores use cross fitting, so there is one regression for each fold, fitted to the other folds. All of them are
//! solved side by side. As with TF-IDF, rare terms are penalised less than common ones.
//!
//! The penalty is lowered for as long as that improves the out-of-fold scores. Each penalty's fit starts from the
//! previous fit, and takes a few steps of conjugate gradients.

use std::array::from_fn;
use std::borrow::Cow;

use gbm_base::Result;
use gbm_shard::requests::text_features::{EvaluateTermWeights, TermWeightGradients, TextFeatureId};
use gbm_shard::{Shard, TermWeights};
use gbm_tree::binning::encode::FOLDS;
use gbm_tree::loss::gradients::GradientSum;

/// The penalties to try, in order. The unit is one row's hessian, for a term of average rarity in a row whose vector of
/// terms has length 1.
const PENALTIES: [f64; 6] = [8.0, 2.5, 0.8, 0.2, 0.04, 0.008];
const STEPS_PER_PENALTY: usize = 7;
/// A lower penalty is accepted if its gain is more than this many times the previous penalty's.
const MIN_GAIN_RATIO: f64 = 1.003;
/// The first penalty is accepted if its gain is more than this many times what a split gains by chance.
const MIN_GAIN_OVER_CHANCE: f64 = 3.0;

/// A number for each fold's regression.
type PerFold = [f64; FOLDS];

/// The regression of one output on one feature's terms.
pub(super) struct Ridge<'a> {
    pub shard: &'a dyn Shard,
    pub text_feature: TextFeatureId,
    pub output: usize,
    /// The gradient sums over the rows that have each term, followed by the sums over all the rows.
    pub sums: &'a [GradientSum<i64>],
    /// The codes of the terms that get a weight.
    pub usable_terms: &'a [usize],
    pub is_free_text: bool,
    /// For a map, the factor that gives each key's values a mean square of 1, as a tag has. Otherwise it is empty.
    pub key_factors: &'a [f32],
}

/// The solver's state for one term, or for the intercept.
struct Coefficient {
    /// The term's code. The intercept's code comes after those of all the terms.
    code: usize,
    /// The factor on the penalty.
    penalty_factor: f64,
    /// An estimate of the loss's second derivative with respect to the weight. It serves as the preconditioner.
    hessian: f64,
    weight: PerFold,
    /// The loss's derivative with respect to the weight, without the penalty.
    gradient: PerFold,
    /// This coefficient's entry in the search direction.
    direction: PerFold,
}

impl Coefficient {
    fn new(code: usize, penalty_factor: f64, hessian: f64) -> Self {
        let zeros = [0.0; FOLDS];
        Self { code, penalty_factor, hessian, weight: zeros, gradient: zeros, direction: zeros }
    }

    /// Returns the negative derivative of the penalised loss.
    fn residual(&self, fold: usize, penalty: f64) -> f64 {
        -(self.gradient[fold] + penalty * self.penalty_factor * self.weight[fold])
    }

    fn preconditioned_residual(&self, fold: usize, penalty: f64) -> f64 {
        self.residual(fold, penalty) / (self.hessian + penalty * self.penalty_factor)
    }
}

impl Ridge<'_> {
    /// Returns each fold's weights at the best penalty, or `None` if the terms gain little more than `chance_gain`.
    pub fn fit(&self, chance_gain: f64) -> Result<Option<TermWeights>> {
        let mut coefficients = self.zero_coefficients();
        self.update_gradients(&mut coefficients)?;
        let (mut best_weights, mut min_gain) = (None, MIN_GAIN_OVER_CHANCE * chance_gain);
        for penalty in PENALTIES {
            self.run_conjugate_gradients(&mut coefficients, penalty)?;
            let gain = self.update_gradients(&mut coefficients)?;
            let is_better = gain.is_finite() && gain > min_gain;
            if !is_better {
                break;
            }
            best_weights = Some(self.weights_after_step(&coefficients, 0.0));
            min_gain = MIN_GAIN_RATIO * gain;
        }
        Ok(best_weights)
    }

    /// Returns a coefficient for each usable term, and then one for the intercept, all with weights of 0.
    fn zero_coefficients(&self) -> Vec<Coefficient> {
        let intercept = self.sums.len() - 1;
        let rows = |code: usize| self.sums[code].rows as f64;
        let hessian = |code: usize| self.sums[code].hessian.max(1) as f64;
        let total_rows = rows(intercept);
        let mean_hessian = hessian(intercept) / total_rows;

        // A term's rarity is the square of its inverse document frequency.
        let rarity = |code: usize| (1.0 + libm::log(total_rows / rows(code))).powi(2);
        let occurrences: f64 = self.usable_terms.iter().map(|&code| rows(code)).sum();
        let mean_rarity = self.usable_terms.iter().map(|&code| rows(code) * rarity(code)).sum::<f64>() / occurrences;

        // In a typical row's vector of terms, these are the square of one entry and the square of the length.
        // A text's vector is scaled to length 1, and a vector of tags is not scaled.
        let terms_per_row = occurrences / total_rows;
        let (squared_entry, squared_length) =
            if self.is_free_text { (1.0 / terms_per_row.max(1.0), 1.0) } else { (1.0, terms_per_row) };

        let term_coefficient = |&code: &usize| {
            let penalty_factor = mean_hessian * squared_length * mean_rarity / rarity(code);
            Coefficient::new(code, penalty_factor, squared_entry * hessian(code))
        };
        let terms = self.usable_terms.iter().map(term_coefficient);
        terms.chain([Coefficient::new(intercept, 0.0, hessian(intercept))]).collect()
    }

    /// Takes `STEPS_PER_PENALTY` steps of preconditioned conjugate gradients in each fold's regression.
    fn run_conjugate_gradients(&self, coefficients: &mut [Coefficient], penalty: f64) -> Result<()> {
        let mut previous_norm = [0.0; FOLDS];
        for _ in 0..STEPS_PER_PENALTY {
            // The squared norm of the residuals, as the preconditioner measures it.
            let norm = sum_per_fold(coefficients, |coefficient, fold| {
                coefficient.residual(fold, penalty) * coefficient.preconditioned_residual(fold, penalty)
            });
            // The new direction keeps this much of the previous one. In the first step it keeps none.
            let beta = divide_or_zero(norm, previous_norm);
            previous_norm = norm;
            for coefficient in &mut *coefficients {
                coefficient.direction = from_fn(|fold| {
                    coefficient.preconditioned_residual(fold, penalty) + beta[fold] * coefficient.direction[fold]
                });
            }

            // The loss is quadratic, so the change in the gradient over one whole step gives the change over any step.
            let gradients_ahead = self.evaluate(self.weights_after_step(coefficients, 1.0))?.gradients;
            let gradient_change = |coefficient: &Coefficient, fold: usize| {
                gradients_ahead[coefficient.code][fold] as f64 / EvaluateTermWeights::UNITS - coefficient.gradient[fold]
            };
            let curvature = sum_per_fold(coefficients, |coefficient, fold| {
                let direction = coefficient.direction[fold];
                direction * (gradient_change(coefficient, fold) + penalty * coefficient.penalty_factor * direction)
            });
            let step = divide_or_zero(norm, curvature);
            for coefficient in &mut *coefficients {
                coefficient.gradient =
                    from_fn(|fold| coefficient.gradient[fold] + step[fold] * gradient_change(coefficient, fold));
                coefficient.weight =
                    from_fn(|fold| coefficient.weight[fold] + step[fold] * coefficient.direction[fold]);
            }
        }
        Ok(())
    }

    /// Computes the gradients at the present weights. Returns the gain of the out-of-fold scores, when they are
    /// multiplied by the best factor that is not negative.
    fn update_gradients(&self, coefficients: &mut [Coefficient]) -> Result<f64> {
        let answer = self.evaluate(self.weights_after_step(coefficients, 0.0))?;
        for coefficient in coefficients {
            coefficient.gradient =
                answer.gradients[coefficient.code].map(|sum| sum as f64 / EvaluateTermWeights::UNITS);
        }
        let (slope, curvature) = (answer.linear_term.min(0) as f64, answer.quadratic_term.max(1) as f64);
        Ok(slope.powi(2) / curvature / EvaluateTermWeights::UNITS)
    }

    fn evaluate(&self, weights: TermWeights) -> Result<TermWeightGradients> {
        let Self { shard, text_feature, output, key_factors, .. } = *self;
        shard.ask(&EvaluateTermWeights {
            text_feature,
            output,
            weights: Cow::Owned(weights),
            key_factors: key_factors.into(),
        })
    }

    /// Returns the weights plus `step` times the search direction, indexed by code. Other terms have a weight of 0.
    fn weights_after_step(&self, coefficients: &[Coefficient], step: f64) -> TermWeights {
        let mut weights = vec![[0.0; FOLDS]; self.sums.len()];
        for Coefficient { code, weight, direction, .. } in coefficients {
            let factor = self.key_factors.get(*code).copied().unwrap_or(1.0);
            weights[*code] = from_fn(|fold| (weight[fold] + step * direction[fold]) as f32 * factor);
        }
        TermWeights(weights)
    }
}

/// Returns, for each fold, the sum of `summand` over the coefficients.
fn sum_per_fold(coefficients: &[Coefficient], summand: impl Fn(&Coefficient, usize) -> f64) -> PerFold {
    coefficients.iter().fold([0.0; FOLDS], |sums, coefficient| from_fn(|fold| sums[fold] + summand(coefficient, fold)))
}

/// Divides fold by fold. The result is 0 where the denominator is not positive.
fn divide_or_zero(numerator: PerFold, denominator: PerFold) -> PerFold {
    from_fn(|fold| if denominator[fold] > 0.0 { numerator[fold] / denominator[fold] } else { 0.0 })
}
