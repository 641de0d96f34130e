//! Learns how much each column counts in the distance between rows, and how the covariance falls with that distance.
//!
//! It maximises the marginal likelihood of a Gaussian process by Adam, on a fresh batch of rows in each step.

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::simd::dispatch;

use super::covariance::{Centres, Covariance};
use crate::algebra::{Cholesky, Matrix, dot};
use crate::optimise::Adam;
use crate::problem::{Problem, Subset};
use crate::random::Random;

const STEPS: usize = 25;
const BATCH_ROWS: usize = 600;
const LEARNING_RATE: f32 = 0.25;
const MOMENT_UPDATES: [f32; 2] = [0.3, 0.05];
/// Each column starts with this scale, over the square root of the number of features.
const FIRST_SCALE: f32 = 1.2;
/// The inverse of the variance that the logarithms of the features' scales are expected to have.
const PRIOR_PRECISION: f32 = 4.0;
/// The starting values of the fields of a [`Covariance`], and their largest values.
const FIRST_CONSTANTS: [f32; 4] = [1.0, 0.1, 3.0, 0.2];
const MAX_CONSTANTS: [f32; 4] = [20.0, 20.0, 100.0, 2.0];
/// A neighbourhood is chosen among at most this many rows.
const MAX_SEARCHED_ROWS: usize = 8_000;

/// The logarithms of each column's scale, followed by those of the fields of a [`Covariance`].
pub(super) struct Metric(Vec<f32>);

/// The responses of some rows, with a mean of 0 and, over all the outputs, a variance of 1.
pub(super) struct StandardResponses {
    pub values: Matrix,
    pub means: Vec<f32>,
    pub deviation: f32,
}

impl StandardResponses {
    pub fn of(problem: &Problem, subset: &Subset) -> Self {
        let mut values = problem.responses.take(&subset.rows);
        let total_weight: f64 = subset.weights.iter().copied().map(f64::from).sum();
        let mean = |values: &mut dyn Iterator<Item = f32>| {
            (values.zip(&subset.weights).map(|(value, weight)| f64::from(value * weight)).sum::<f64>() / total_weight)
                as f32
        };
        let means: Vec<f32> = (0..values.n_columns).map(|output| mean(&mut values.column(output))).collect();
        values.values.iter_mut().zip(means.iter().cycle()).for_each(|(value, mean)| *value -= mean);
        let squares = mean(&mut values.rows().map(|row| row.iter().map(|value| value * value).sum()));
        let deviation = (squares / means.len() as f32).sqrt().max(1e-10);
        values.values.iter_mut().for_each(|value| *value /= deviation);
        Self { values, means, deviation }
    }
}

impl Metric {
    /// Each `stream` draws different batches.
    pub fn learn(problem: &Problem, subset: &Subset, stream: usize) -> Result<Self> {
        let (inputs, responses) = (problem.inputs.take(&subset.rows), StandardResponses::of(problem, subset).values);
        let first_scale = FIRST_SCALE / (problem.feature_columns.len() as f32).sqrt();
        let firsts = std::iter::repeat_n(first_scale, inputs.n_columns).chain(FIRST_CONSTANTS);
        let mut metric = Self(firsts.map(libm::logf).collect());
        let (mut random, mut adam) = (Random::new(problem.seed, stream), Adam::new(metric.0.len(), MOMENT_UPDATES));
        for step in 1..=STEPS {
            check_cancelled(problem.monitor)?;
            // Random rows are far apart in a large table. A neighbourhood shows the fine detail.
            let batch = match subset.len() > 2 * BATCH_ROWS && step % 2 == 1 {
                true => metric.neighbourhood(&inputs, BATCH_ROWS, &mut random),
                false => random.choose(BATCH_ROWS, subset.len()),
            };
            let points = metric.scale(inputs.take(&batch));
            let Some(mut gradient) = metric.gradient(&points, &responses.take(&batch), &subset.take(&batch).weights)
            else {
                // More noise makes the matrix positive definite again.
                *metric.0.last_mut().expect("the noise comes last") += 1.0;
                continue;
            };
            metric.add_prior(problem, &mut gradient, batch.len() as f32 / subset.len() as f32);
            let rate = LEARNING_RATE * (1.0 - 0.8 * step as f32 / STEPS as f32);
            adam.step(&mut metric.0, &gradient, rate, 0.0);
            for (constant, max) in metric.0[inputs.n_columns..].iter_mut().zip(MAX_CONSTANTS) {
                *constant = constant.min(libm::logf(max));
            }
        }
        Ok(metric)
    }

    pub fn mean(metrics: &[Self]) -> Self {
        let mean = |index: usize| metrics.iter().map(|metric| metric.0[index]).sum::<f32>() / metrics.len() as f32;
        Self((0..metrics[0].0.len()).map(mean).collect())
    }

    fn log_scales(&self) -> &[f32] {
        &self.0[..self.0.len() - FIRST_CONSTANTS.len()]
    }

    pub fn scales(&self) -> Vec<f32> {
        self.log_scales().iter().copied().map(libm::expf).collect()
    }

    pub fn covariance(&self) -> Covariance {
        let [smooth, rough, rough_rate, noise] = self.0.last_chunk().expect("the constants come last").map(libm::expf);
        Covariance { smooth, rough, rough_rate, noise }
    }

    fn scale(&self, mut inputs: Matrix) -> Matrix {
        let scales = self.scales();
        inputs.rows_mut().for_each(|row| row.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale));
        inputs
    }

    /// Returns the positions of the rows that are nearest to a random one.
    fn neighbourhood(&self, inputs: &Matrix, count: usize, random: &mut Random) -> Vec<u32> {
        let positions = random.choose(MAX_SEARCHED_ROWS, inputs.n_rows());
        let points = self.scale(inputs.take(&positions));
        let distances = Centres::new(&points.take(&[0])).distances(&points).values;
        // Distances are never negative, so their bits sort as they do.
        let mut nearest: Vec<(u32, u32)> = distances.into_iter().map(f32::to_bits).zip(positions).collect();
        nearest.sort_unstable();
        nearest[..count].iter().map(|&(_, position)| position).collect()
    }

    /// Returns the gradient of minus the log likelihood of a batch, or `None` if rounding makes its matrix indefinite.
    fn gradient(&self, points: &Matrix, responses: &Matrix, weights: &[f32]) -> Option<Vec<f32>> {
        let (covariance, distances) = (self.covariance(), Centres::new(points).distances(points));
        let mut slopes = Cholesky::factor(covariance.matrix(distances.clone(), weights))?.inverse();
        // `slopes` becomes twice the derivative with respect to each covariance, as a mean over the outputs.
        let solutions = slopes.times(responses);
        let mut scaled_solutions = solutions.transposed();
        scaled_solutions.values.iter_mut().for_each(|value| *value /= -(responses.n_columns as f32));
        slopes.add_product(&solutions, &scaled_solutions);

        let (size, mut by_constant) = (points.n_rows(), [0.0; 4]);
        let (mut parts, mut row_sums) = ([(); 4].map(|()| vec![0.0; size]), Vec::new());
        dispatch(
            #[inline(always)]
            |_| {
                for (index, (slopes, distances)) in slopes.rows_mut().zip(distances.rows()).enumerate() {
                    let [smooths, roughs, rough_slopes, factors] = parts.each_mut().map(|part| &mut part[..size]);
                    for (other, &distance) in (0..size).zip(distances) {
                        let [smooth, rough, fading] = covariance.parts(distance);
                        let rough_slope = covariance.rough_rate * rough;
                        (smooths[other], roughs[other], rough_slopes[other]) = (smooth, rough, -rough_slope * distance);
                        factors[other] = fading + rough_slope / if distance > 0.01 { distance } else { 0.01 };
                    }
                    (roughs[index], rough_slopes[index], factors[index]) = (covariance.rough, 0.0, 0.0);
                    by_constant[0] += dot(slopes, smooths);
                    by_constant[1] += dot(slopes, roughs);
                    by_constant[2] += dot(slopes, rough_slopes);
                    by_constant[3] += slopes[index] * covariance.noise / weights[index].max(f32::EPSILON);
                    row_sums.push(dot(slopes, factors));
                    slopes.iter_mut().zip(&*factors).for_each(|(slope, factor)| *slope *= factor);
                }
            },
        );
        // A column's derivative is minus the sum, over all pairs of rows, of `slopes` times their squared difference.
        let mut by_cell = slopes.times(points);
        for ((cells, point), row_sum) in by_cell.rows_mut().zip(points.rows()).zip(row_sums) {
            cells.iter_mut().zip(point).for_each(|(cell, value)| *cell = 2.0 * value * (*cell - row_sum * value));
        }
        let gradient: Vec<f32> =
            by_cell.column_sums().into_iter().chain(by_constant).map(|twice| twice / 2.0).collect();
        gradient.iter().all(|value| value.is_finite()).then_some(gradient)
    }

    /// Pulls each feature's scale towards the others'. The columns of one feature then all get its total gradient, so
    /// that they keep one scale. `batch_fraction` is the fraction of the rows that `gradient` came from.
    fn add_prior(&self, problem: &Problem, gradient: &mut [f32], batch_fraction: f32) {
        let (features, log_scales) = (&problem.feature_columns, self.log_scales());
        let mean = features.iter().map(|columns| log_scales[columns.start]).sum::<f32>() / features.len() as f32;
        for columns in features {
            let pull = PRIOR_PRECISION * batch_fraction * (log_scales[columns.start] - mean);
            let total = gradient[columns.clone()].iter().sum::<f32>() + pull;
            gradient[columns.clone()].fill(total);
        }
    }
}

#[test]
fn the_gradient_is_the_slope_of_the_marginal_likelihood() {
    const ROWS: usize = 30;
    let mut random = Random::new(1, 0);
    let [inputs, responses] = [3, 2].map(|n_columns| Matrix::from_fn(ROWS, n_columns, |_, _| random.centred()));
    let weights: Vec<f32> = (0..ROWS).map(|row| 0.5 + (row % 3) as f32).collect();
    // This is minus the log likelihood for each output, by Gaussian elimination in double precision.
    let cost = |parameters: &[f64]| {
        let [smooth, rough, rough_rate, noise] = [3, 4, 5, 6].map(|index| parameters[index].exp());
        let entry = |a: usize, b: usize| {
            let difference = |column: usize| f64::from(inputs.row(a)[column] - inputs.row(b)[column]);
            let distance =
                (0..3).map(|column| (parameters[column].exp() * difference(column)).powi(2)).sum::<f64>().sqrt();
            let covariance = smooth * (1.0 + distance) * (-distance).exp() + rough * (-rough_rate * distance).exp();
            covariance + f64::from(a == b) * noise / f64::from(weights[a])
        };
        let with_responses =
            |a: usize| (0..ROWS).map(|b| entry(a, b)).chain(responses.row(a).iter().map(|&y| y.into())).collect();
        let (mut rows, mut cost): (Vec<Vec<f64>>, _) = ((0..ROWS).map(with_responses).collect(), 0.0);
        for index in 0..ROWS {
            let pivot = rows[index].clone();
            cost += pivot[index].ln() / 2.0 + (pivot[ROWS].powi(2) + pivot[ROWS + 1].powi(2)) / pivot[index] / 4.0;
            for row in &mut rows[index + 1..] {
                let factor = row[index] / pivot[index];
                row.iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
            }
        }
        cost
    };
    let metric = Metric(vec![-0.3, 0.2, -1.0, 0.1, -1.0, 1.0, -1.5]);
    let gradient = metric.gradient(&metric.scale(inputs.clone()), &responses, &weights).unwrap();
    for (index, found) in gradient.into_iter().enumerate() {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut parameters: Vec<f64> = metric.0.iter().copied().map(f64::from).collect();
            parameters[index] += step;
            cost(&parameters)
        });
        let slope = (above - below) / 2e-5;
        assert!(
            (f64::from(found) - slope).abs() < 0.01 * (1.0 + slope.abs()),
            "parameter {index}: {found}, not {slope}"
        );
    }
}
