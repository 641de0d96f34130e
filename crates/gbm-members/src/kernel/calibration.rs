//! Turns predictions of the mean response into the scores that minimise the model's loss.
//!
//! A score is a bias, plus multiples of the prediction and of its logarithm. Those few numbers are fitted to the
//! validation rows of all the folds.

use gbm_base::numeric::math::precise_ln;
use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Serialize};

use crate::algebra::Matrix;
use crate::optimise::minimise;
use crate::problem::{Problem, ResponseKind};

/// The floors to try, as fractions of the mean response of the rarest output.
const FLOOR_FRACTIONS: [f32; 3] = [0.02, 0.08, 0.3];
/// Each number is pulled towards its first value as strongly as by this many rows.
const PRIOR_ROWS: f64 = 2.0;
const MAX_STEPS: usize = 25;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Calibration {
    logarithm: Logarithm,
    /// The factors on the prediction and on its logarithm.
    slopes: [f32; 2],
    biases: Vec<f32>,
}

/// Least squares can predict a mean of 0 or less, so a logarithm is taken of a smooth maximum with about this floor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Logarithm {
    None,
    Plain {
        floor: f32,
    },
    /// The log odds of a probability.
    Odds {
        floor: f32,
    },
}

impl Logarithm {
    fn apply(self, predictions: &Matrix) -> Vec<f32> {
        #[inline(always)]
        fn floored(mean: f32, floor: f32) -> f64 {
            let (mean, floor) = (f64::from(mean), f64::from(floor));
            (mean + (mean * mean + 4.0 * floor * floor).sqrt()) / 2.0
        }
        let mut logarithms = vec![0.0; predictions.values.len()];
        let pairs = logarithms.iter_mut().zip(&predictions.values);
        dispatch(
            #[inline(always)]
            |_| match self {
                Self::None => {}
                Self::Plain { floor } => {
                    for (logarithm, &mean) in pairs {
                        *logarithm = precise_ln(floored(mean, floor)) as f32;
                    }
                }
                Self::Odds { floor } => {
                    for (logarithm, &mean) in pairs {
                        *logarithm = precise_ln(floored(mean, floor) / floored(1.0 - mean, floor)) as f32;
                    }
                }
            },
        );
        logarithms
    }
}

impl Calibration {
    /// `predictions` has those for each fold's validation rows.
    pub fn fit(problem: &Problem, predictions: &[Matrix]) -> Self {
        let n_rows = problem.responses.n_rows() as f32;
        let means = Matrix::repeat(&Vec::from_iter(problem.responses.column_sums().iter().map(|sum| sum / n_rows)), 1);
        let logarithms = match (problem.response_kind, &means.values[..]) {
            (ResponseKind::Score, _) => vec![Logarithm::None],
            (ResponseKind::Probability, &[mean]) => FLOOR_FRACTIONS
                .map(|fraction| Logarithm::Odds { floor: fraction * mean.min(1.0 - mean).max(1e-4) })
                .into(),
            (_, means) => {
                let rarest = means.iter().copied().fold(f32::MAX, f32::min).max(1e-4);
                FLOOR_FRACTIONS.map(|fraction| Logarithm::Plain { floor: fraction * rarest }).into()
            }
        };
        let curvature = problem.curvature();
        let fit_with = |logarithm: Logarithm| {
            // A score of 0 stands for the mean response.
            let biases = logarithm.apply(&means).iter().map(|value| -value).collect();
            let slopes = if logarithm == Logarithm::None { [1.0, 0.0] } else { [0.0, 1.0] };
            Self { logarithm, slopes, biases }.improve(problem, predictions, curvature)
        };
        let fitted = logarithms.into_iter().map(fit_with);
        fitted.min_by(|(_, a), (_, b)| a.total_cmp(b)).expect("there is a logarithm to try").0
    }

    /// Returns the best calibration with this logarithm, and its loss.
    fn improve(&self, problem: &Problem, predictions: &[Matrix], curvature: f64) -> (Self, f64) {
        let logarithms: Vec<Vec<f32>> = predictions.iter().map(|fold| self.logarithm.apply(fold)).collect();
        let n_rows = predictions.iter().map(Matrix::n_rows).sum::<usize>() as f64;
        let moved_by = |change: &[f64]| {
            let mut moved = self.clone();
            moved.slopes.iter_mut().chain(&mut moved.biases).zip(change).for_each(|(value, &by)| *value += by as f32);
            moved
        };
        let mut change = vec![0.0; self.slopes.len() + self.biases.len()];
        let loss = minimise(&mut change, MAX_STEPS, |change| {
            let (moved, prior) = (moved_by(change), PRIOR_ROWS * curvature);
            let mut loss = prior * change.iter().map(|value| value * value).sum::<f64>() / 2.0;
            let mut gradient: Vec<f64> = change.iter().map(|value| prior * value).collect();
            for ((fold, predictions), logarithms) in problem.folds.iter().zip(predictions).zip(&logarithms) {
                let (fold_loss, by_score) = problem.evaluate(&fold.validation, &moved.combine(predictions, logarithms));
                loss += fold_loss;
                for (slope, terms) in gradient.iter_mut().zip([&predictions.values, logarithms]) {
                    *slope += by_score.values.iter().zip(terms).map(|(a, b)| f64::from(a * b)).sum::<f64>();
                }
                gradient[2..].iter_mut().zip(by_score.column_sums()).for_each(|(bias, sum)| *bias += f64::from(sum));
            }
            (loss / (n_rows * curvature), gradient.iter().map(|value| value / (n_rows * curvature)).collect())
        });
        (moved_by(&change), loss)
    }

    pub fn apply(&self, predictions: &Matrix) -> Matrix {
        self.combine(predictions, &self.logarithm.apply(predictions))
    }

    fn combine(&self, predictions: &Matrix, logarithms: &[f32]) -> Matrix {
        let mut scores = Matrix::repeat(&self.biases, predictions.n_rows());
        for ((score, prediction), logarithm) in scores.values.iter_mut().zip(&predictions.values).zip(logarithms) {
            *score += self.slopes[0] * prediction + self.slopes[1] * logarithm;
        }
        scores
    }

    pub fn is_valid(&self, n_outputs: usize) -> bool {
        self.biases.len() == n_outputs && self.biases.iter().chain(&self.slopes).all(|value| value.is_finite())
    }
}
