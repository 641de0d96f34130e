//! A linear model with a ridge penalty. It needs few rows, and it follows a trend beyond them.

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use crate::algebra::{Cholesky, Matrix};
use crate::optimise::minimise;
use crate::problem::{Problem, Subset};

/// The penalties to try, each as a number of typical rows.
const PENALTIES: [f32; 6] = [500.0, 100.0, 20.0, 4.0, 0.5, 0.02];
/// The penalty on the intercept, which only keeps it finite.
const INTERCEPT_PENALTY: f32 = 0.01;
const MAX_STEPS: usize = 20;
/// More rows than this would hardly change so few coefficients.
const MAX_ROWS: usize = 20_000;

/// An affine map. It is also one layer of a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    /// A row for each input, and a column for each output.
    pub(crate) weights: Matrix,
    pub(crate) biases: Vec<f32>,
}

impl Linear {
    pub(crate) fn zeros(n_inputs: usize, n_outputs: usize) -> Self {
        Self { weights: Matrix::zeros(n_inputs, n_outputs), biases: vec![0.0; n_outputs] }
    }

    pub(crate) fn predict(&self, inputs: &Matrix) -> Matrix {
        let mut scores = Matrix::repeat(&self.biases, inputs.n_rows());
        scores.add_product(inputs, &self.weights);
        scores
    }

    pub(crate) fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        let has_biases = self.biases.len() == n_outputs && self.biases.iter().all(|bias| bias.is_finite());
        has_biases && self.weights.is_valid(n_inputs, n_outputs)
    }

    /// `coefficients` has a row for each output, in which the intercept comes last.
    fn from_coefficients(coefficients: &Matrix) -> Self {
        let mut weights = coefficients.transposed();
        let biases = weights.values.split_off(weights.values.len() - weights.n_columns);
        Self { weights, biases }
    }
}

/// The regression on one set of rows, at one penalty after another.
struct Regression<'a> {
    problem: &'a Problem<'a>,
    curvature: f64,
    subset: Subset,
    /// The inputs, followed by a column of ones.
    design: Matrix,
    /// The weighted products of each pair of those columns.
    gram: Matrix,
    /// The latest solution, from which the next search starts.
    coefficients: Matrix,
}

impl<'a> Regression<'a> {
    fn new(problem: &'a Problem<'a>, subset: &Subset, curvature: f64) -> Self {
        let subset = subset.take(&Vec::from_iter(0..subset.len().min(MAX_ROWS) as u32));
        let n_columns = problem.inputs.n_columns + 1;
        let design = Matrix::from_fn(subset.len(), n_columns, |row, column| {
            problem.inputs.row(subset.rows[row] as usize).get(column).copied().unwrap_or(1.0)
        });
        let mut weighted = design.clone();
        weighted.scale_rows(&subset.weights);
        let (gram, coefficients) = (design.transposed_times(&weighted), Matrix::zeros(problem.n_outputs(), n_columns));
        Self { problem, curvature, subset, design, gram, coefficients }
    }

    /// Returns `None` if the columns are too collinear for this penalty.
    ///
    /// The search is in coordinates in which least squares would be round, so a squared error takes a single step.
    fn solve(&mut self, penalty: f32) -> Option<Linear> {
        let n_columns = self.design.n_columns;
        let penalty_of = |index: usize| if index % n_columns + 1 < n_columns { penalty } else { INTERCEPT_PENALTY };
        let mut hessian = self.gram.clone();
        (0..n_columns).for_each(|column| hessian.row_mut(column)[column] += penalty_of(column));
        let cholesky = Cholesky::factor(hessian)?;
        let to_coefficients = |point: &[f64]| {
            let mut change = Matrix { n_columns, values: point.iter().map(|&value| value as f32).collect() };
            cholesky.solve_upper(&mut change);
            change.values.iter_mut().zip(&self.coefficients.values).for_each(|(change, start)| *change += start);
            change
        };
        let mut point = vec![0.0; self.coefficients.values.len()];
        minimise(&mut point, MAX_STEPS, |point| {
            let coefficients = to_coefficients(point);
            let (loss, by_row) = self.problem.evaluate(&self.subset, &self.design.times(&coefficients.transposed()));
            let (mut loss, mut gradient) = (loss / self.curvature, by_row.transposed_times(&self.design));
            for (index, (gradient, &coefficient)) in gradient.values.iter_mut().zip(&coefficients.values).enumerate() {
                *gradient = *gradient / self.curvature as f32 + penalty_of(index) * coefficient;
                loss += f64::from(penalty_of(index) * coefficient * coefficient) / 2.0;
            }
            cholesky.solve_lower(&mut gradient);
            (loss, gradient.values.into_iter().map(f64::from).collect())
        });
        self.coefficients = to_coefficients(&point);
        Some(Linear::from_coefficients(&self.coefficients))
    }
}

pub(crate) struct LinearTrial {
    /// The number of [`PENALTIES`] that lead to the best one.
    n_penalties: usize,
    curvature: f64,
}

impl LinearTrial {
    /// Lowers the penalty for as long as that helps the validation rows of all the folds together.
    pub fn run(problem: &Problem) -> Result<Option<(Vec<Linear>, Self)>> {
        let curvature = problem.curvature();
        let mut regressions =
            tasks::map(&problem.folds, usize::MAX, |fold| Regression::new(problem, &fold.train, curvature));
        let (mut best, mut best_loss) = (None, f64::INFINITY);
        for (index, penalty) in PENALTIES.into_iter().enumerate() {
            check_cancelled(problem.monitor)?;
            let results = tasks::map(regressions.iter_mut().zip(&problem.folds), usize::MAX, |(regression, fold)| {
                let linear = regression.solve(penalty)?;
                let scores = linear.predict(&problem.inputs.take(&fold.validation.rows));
                Some((linear, problem.evaluate(&fold.validation, &scores).0))
            });
            let Some((members, losses)) = results.into_iter().collect::<Option<(Vec<_>, Vec<f64>)>>() else { break };
            let loss: f64 = losses.iter().sum();
            if loss >= best_loss {
                break;
            }
            (best, best_loss) = (Some((members, Self { n_penalties: index + 1, curvature })), loss);
        }
        Ok(best)
    }

    pub fn refit(&self, problem: &Problem) -> Option<Linear> {
        let mut regression = Regression::new(problem, &problem.all_rows, self.curvature);
        PENALTIES[..self.n_penalties].iter().map_while(|&penalty| regression.solve(penalty)).last()
    }
}
