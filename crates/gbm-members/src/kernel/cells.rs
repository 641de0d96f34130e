//! Solves kernel ridge regression on any number of rows, by dividing them into *cells* of nearby rows.
//!
//! Each cell has an exact regression. A row is predicted by its own cell alone, so the time to predict it is bounded,
//! and the time to fit grows in step with the rows.

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks;
use serde::{Deserialize, Serialize};

use super::covariance::{Centres, Covariance};
use super::metric::{Metric, StandardResponses};
use crate::algebra::{Cholesky, Matrix, dot};
use crate::problem::{Problem, Subset};

/// The distance leaves out the least important columns: those beyond this number, or beyond this much of the variance.
const MAX_DIMENSIONS: usize = 96;
const KEPT_VARIANCE: f32 = 0.998;
/// A cell has at most this many rows, and at most this much work to predict a row, counted in multiplications.
const MAX_CELL_ROWS: usize = 3_000;
const MAX_WORK_PER_ROW: usize = 200_000;
/// The work to turn a distance into a covariance.
const WORK_PER_COVARIANCE: usize = 40;
/// The cells together hold at most this many numbers. Any further rows are left out.
const MAX_STORED_NUMBERS: usize = 1_000_000;
/// Rows are predicted this many at a time, so that their covariances stay in the cache.
const PREDICTED_ROWS: usize = 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LocalRegressions {
    /// The input that each dimension is taken from, and its scale.
    dimensions: Vec<(u32, f32)>,
    covariance: Covariance,
    /// A complete binary tree, level by level, whose leaves are the cells.
    cuts: Vec<Cut>,
    cells: Vec<Cell>,
    /// The mean response of each output.
    means: Vec<f32>,
}

/// A point goes to the second child if its product with `direction` is above `threshold`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cut {
    direction: Vec<f32>,
    threshold: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cell {
    centres: Centres,
    /// A row for each output, and a column for each centre.
    coefficients: Matrix,
}

impl LocalRegressions {
    /// Returns `None` if some cell cannot be solved.
    pub fn fit(problem: &Problem, subset: &Subset, metric: &Metric) -> Result<Option<Self>> {
        let (inputs, responses) = (problem.inputs.take(&subset.rows), StandardResponses::of(problem, subset));
        let (dimensions, covariance) = (choose_dimensions(&inputs, &metric.scales()), metric.covariance());
        let points = to_points(&inputs, &dimensions);
        let work_per_centre = dimensions.len() + WORK_PER_COVARIANCE + 2 * problem.n_outputs();
        let max_rows = MAX_CELL_ROWS.min(MAX_WORK_PER_ROW / work_per_centre);
        let n_rows = subset.len().min(MAX_STORED_NUMBERS / (dimensions.len() + problem.n_outputs()));
        let (mut cuts, mut groups) = (Vec::new(), vec![Vec::from_iter(0..n_rows as u32)]);
        while groups[0].len() > max_rows {
            let halve = |group: &Vec<u32>| {
                let (cut, halves) = Cut::halve(&points, group);
                cuts.push(cut);
                halves
            };
            groups = groups.iter().flat_map(halve).collect();
        }
        let cells = tasks::map(&groups, usize::MAX, |group| {
            check_cancelled(problem.monitor)?;
            let weights = subset.take(group).weights;
            Ok(Cell::solve(&points.take(group), responses.values.take(group), &weights, covariance))
        });
        let Some(mut cells) = cells.into_iter().collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        let coefficients = cells.iter_mut().flat_map(|cell| &mut cell.coefficients.values);
        coefficients.for_each(|coefficient| *coefficient *= responses.deviation);
        Ok(Some(Self { dimensions, covariance, cuts, cells, means: responses.means }))
    }

    /// Returns each row's expected responses.
    pub fn predict(&self, inputs: &Matrix) -> Matrix {
        let points = to_points(inputs, &self.dimensions);
        let mut rows_by_cell = vec![Vec::new(); self.cells.len()];
        (0..).zip(points.rows()).for_each(|(row, point)| rows_by_cell[self.cell_of(point)].push(row));
        let mut predictions = Matrix::repeat(&self.means, inputs.n_rows());
        for (cell, rows) in self.cells.iter().zip(rows_by_cell) {
            for rows in rows.chunks(PREDICTED_ROWS) {
                let mut covariances = cell.centres.distances(&points.take(rows));
                self.covariance.apply(&mut covariances.values);
                dispatch(
                    #[inline(always)]
                    |_| {
                        for (&row, covariances) in rows.iter().zip(covariances.rows()) {
                            for (sum, output) in
                                predictions.row_mut(row as usize).iter_mut().zip(cell.coefficients.rows())
                            {
                                *sum += dot(covariances, output);
                            }
                        }
                    },
                );
            }
        }
        predictions
    }

    fn cell_of(&self, point: &[f32]) -> usize {
        let mut node = 0;
        while let Some(cut) = self.cuts.get(node) {
            node = 2 * node + 1 + usize::from(position_along(&cut.direction, point) > cut.threshold);
        }
        node - self.cuts.len()
    }

    pub fn is_valid(&self, n_inputs: usize, n_outputs: usize) -> bool {
        let n_dimensions = self.dimensions.len();
        let is_valid_cell = |cell: &Cell| {
            cell.centres.is_valid(n_dimensions) && cell.coefficients.is_valid(n_outputs, cell.centres.len())
        };
        n_dimensions > 0
            && self.dimensions.iter().all(|&(input, _)| (input as usize) < n_inputs)
            && self.cells.len() == self.cuts.len() + 1
            && self.cells.iter().all(is_valid_cell)
            && self.means.len() == n_outputs
    }

    pub fn stored_rows(&self) -> usize {
        self.cells.iter().map(|cell| cell.centres.len()).sum()
    }
}

/// Returns the inputs that make up nearly all of the distances, with their scales.
fn choose_dimensions(inputs: &Matrix, scales: &[f32]) -> Vec<(u32, f32)> {
    let squares =
        Matrix { n_columns: inputs.n_columns, values: inputs.values.iter().map(|value| value * value).collect() };
    let variances: Vec<f32> =
        squares.column_sums().iter().zip(scales).map(|(sum, scale)| sum * scale * scale).collect();
    let mut order: Vec<usize> = (0..scales.len()).collect();
    order.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    let (mut dimensions, mut lacking) = (Vec::new(), KEPT_VARIANCE * variances.iter().sum::<f32>());
    for &input in order.iter().take(MAX_DIMENSIONS) {
        dimensions.push((input as u32, scales[input]));
        lacking -= variances[input];
        if lacking <= 0.0 {
            break;
        }
    }
    dimensions
}

fn to_points(inputs: &Matrix, dimensions: &[(u32, f32)]) -> Matrix {
    Matrix::from_fn(inputs.n_rows(), dimensions.len(), |row, dimension| {
        let (input, scale) = dimensions[dimension];
        scale * inputs.row(row)[input as usize]
    })
}

fn position_along(direction: &[f32], point: &[f32]) -> f32 {
    direction.iter().zip(point).map(|(a, b)| a * b).sum()
}

impl Cut {
    /// Cuts a group of points in half, across the direction in which they vary most. The first half is not the smaller.
    fn halve(points: &Matrix, group: &[u32]) -> (Self, [Vec<u32>; 2]) {
        const POWER_ITERATIONS: usize = 20;
        let mut centred = points.take(group);
        let sums = centred.column_sums();
        centred.values.iter_mut().zip(sums.iter().cycle()).for_each(|(value, sum)| *value -= sum / group.len() as f32);
        let (scatter, mut direction) = (centred.transposed_times(&centred), vec![1.0; points.n_columns]);
        for _ in 0..POWER_ITERATIONS {
            direction = scatter.rows().map(|row| position_along(&direction, row)).collect();
            let length = position_along(&direction, &direction).sqrt().max(f32::MIN_POSITIVE);
            direction.iter_mut().for_each(|value| *value /= length);
        }
        let position = |row: u32| position_along(&direction, points.row(row as usize));
        let mut sorted: Vec<(f32, u32)> = group.iter().map(|&row| (position(row), row)).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let halves: [&[(f32, u32)]; 2] = sorted.split_at(group.len().div_ceil(2)).into();
        let threshold = halves[0][halves[0].len() - 1].0.midpoint(halves[1][0].0);
        (Self { direction, threshold }, halves.map(|half| half.iter().map(|&(_, row)| row).collect()))
    }
}

impl Cell {
    /// If rounding makes the matrix indefinite, this tries again with more noise.
    fn solve(points: &Matrix, responses: Matrix, weights: &[f32], covariance: Covariance) -> Option<Self> {
        let centres = Centres::new(points);
        let cholesky = [0.0, 1e-3, 3e-2].into_iter().find_map(|extra_fraction| {
            let noise = covariance.noise + extra_fraction * (covariance.smooth + covariance.rough);
            Cholesky::factor(Covariance { noise, ..covariance }.matrix(centres.distances(points), weights))
        })?;
        let mut coefficients = responses.transposed();
        cholesky.solve_lower(&mut coefficients);
        cholesky.solve_upper(&mut coefficients);
        Some(Self { centres, coefficients })
    }
}
