//! Estimates Shapley values by sampling orders of the features.
//!
//! A *walk* starts at a background row, and takes the features of the explained row one at a time, in a random order.
//! Each feature is credited with the change that it makes. So the credits always add up to the whole change.

use std::ops::Range;

use gbm_base::numeric::math::mix;

use crate::algebra::Matrix;
use crate::problem::Problem;
use crate::random::Random;

/// There is one walk from each background row.
pub(crate) const BACKGROUND_ROWS: usize = 16;

/// Returns rows in which each feature has evenly spaced quantiles of its values, in a random order. None of them is a
/// training row.
pub(crate) fn background(problem: &Problem) -> Matrix {
    const MAX_ROWS: usize = 4_000;
    let mut background = Matrix::zeros(BACKGROUND_ROWS, problem.inputs.n_columns);
    for (feature, columns) in problem.feature_columns.iter().enumerate() {
        let mut values: Vec<&[f32]> = problem.inputs.rows().take(MAX_ROWS).map(|row| &row[columns.clone()]).collect();
        values.sort_by(|a, b| a.partial_cmp(b).expect("inputs are finite"));
        let order = Random::new(mix(problem.seed), feature).choose(BACKGROUND_ROWS, BACKGROUND_ROWS);
        for (row, position) in background.rows_mut().zip(order) {
            let quantile = (2 * position as usize + 1) * values.len() / (2 * BACKGROUND_ROWS);
            row[columns.clone()].copy_from_slice(values[quantile]);
        }
    }
    background
}

/// Returns the mean prediction of the background, and each row's value for each feature.
pub(crate) fn estimate(
    inputs: &Matrix,
    background: &Matrix,
    feature_columns: &[Range<usize>],
    predict: impl Fn(&Matrix) -> Vec<f64>,
) -> (f64, Vec<Vec<f64>>) {
    let n_features = feature_columns.len();
    // Every second order is the reverse of the one before, so each pair of features comes as often either way round.
    let order_of = |walk: usize| {
        let mut order = Random::new(0, walk / 2).choose(n_features, n_features);
        if walk % 2 == 1 {
            order.reverse();
        }
        order
    };
    let (orders, starts): (Vec<Vec<u32>>, _) = ((0..BACKGROUND_ROWS).map(order_of).collect(), predict(background));
    let explain_row = |row: &[f32]| {
        let mut visited = Matrix::zeros(0, inputs.n_columns);
        for (start, order) in background.rows().zip(&orders) {
            let mut position = start.to_vec();
            for columns in order.iter().map(|&feature| &feature_columns[feature as usize]) {
                position[columns.clone()].copy_from_slice(&row[columns.clone()]);
                visited.values.extend_from_slice(&position);
            }
        }
        let mut credits = vec![0.0; n_features];
        for ((predictions, order), &start) in predict(&visited).chunks(n_features).zip(&orders).zip(&starts) {
            let previous = std::iter::once(&start).chain(predictions);
            for ((after, before), &feature) in predictions.iter().zip(previous).zip(order) {
                credits[feature as usize] += (after - before) / BACKGROUND_ROWS as f64;
            }
        }
        credits
    };
    (starts.iter().sum::<f64>() / BACKGROUND_ROWS as f64, inputs.rows().map(explain_row).collect())
}
