//! The covariance of two rows' responses, as a function of the distance between the rows.

use std::f32::consts::{LN_2, LOG2_E};

use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Serialize};

use crate::algebra::{Matrix, dot};

/// Rounding makes a kernel matrix indefinite unless this fraction of its diagonal is noise.
const MIN_NOISE_FRACTION: f32 = 3e-5;

/// The sum of a smooth Matérn 3/2 kernel and a rough Laplace kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Covariance {
    /// The variances of the two parts.
    pub smooth: f32,
    pub rough: f32,
    /// How many times as fast the rough part fades with distance.
    pub rough_rate: f32,
    /// The variance of a row's response that no other row shares.
    pub noise: f32,
}

impl Covariance {
    /// Returns the smooth part, the rough part, and the smooth part's slope divided by minus the distance.
    #[inline(always)]
    pub fn parts(self, distance: f32) -> [f32; 3] {
        let fading = self.smooth * exp_of_minus(distance);
        [distance.mul_add(fading, fading), self.rough * exp_of_minus(self.rough_rate * distance), fading]
    }

    /// Replaces each distance by its covariance.
    pub fn apply(self, distances: &mut [f32]) {
        dispatch(
            #[inline(always)]
            |_| {
                for distance in distances {
                    let [smooth, rough, _] = self.parts(*distance);
                    *distance = smooth + rough;
                }
            },
        );
    }

    /// Returns the covariances among some rows, with their noise, given their distances and their weights.
    pub fn matrix(self, mut distances: Matrix, weights: &[f32]) -> Matrix {
        let variance = (self.smooth + self.rough) * (1.0 + MIN_NOISE_FRACTION);
        for (index, (row, weight)) in distances.rows_mut().zip(weights).enumerate() {
            // Only the upper triangle is read.
            self.apply(&mut row[index..]);
            row[index] = variance + self.noise / weight.max(f32::EPSILON);
        }
        distances
    }
}

/// Returns `e^-x` for `x` of at least 0, with a relative error below 1e-6. It stops falling at about 1e-8.
#[inline(always)]
fn exp_of_minus(x: f32) -> f32 {
    const MAX_EXPONENT: f32 = 18.0;
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let x = if x < MAX_EXPONENT { x } else { MAX_EXPONENT };
    let shifted = x.mul_add(-LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, -x);
    let mut series = 1.0_f32 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

/// Points that distances are measured to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Centres {
    /// A column for each point. Its rows are the coordinates, and then the point's squared length.
    columns: Matrix,
}

impl Centres {
    /// `points` has a row for each point.
    pub fn new(points: &Matrix) -> Self {
        let mut columns = points.transposed();
        columns.values.extend(squared_lengths(points));
        Self { columns }
    }

    pub fn len(&self) -> usize {
        self.columns.n_columns
    }

    pub fn is_valid(&self, n_dimensions: usize) -> bool {
        self.columns.is_valid(n_dimensions + 1, self.len())
    }

    /// Returns the distance from each row of `points` to each centre.
    pub fn distances(&self, points: &Matrix) -> Matrix {
        let extended = Matrix::from_fn(points.n_rows(), points.n_columns + 1, |row, column| {
            points.row(row).get(column).map_or(1.0, |value| -2.0 * value)
        });
        let (mut distances, lengths) = (extended.times(&self.columns), squared_lengths(points));
        dispatch(
            #[inline(always)]
            |_| {
                for (row, length) in distances.rows_mut().zip(lengths) {
                    for value in row {
                        let square = *value + length;
                        *value = if square > 0.0 { square } else { 0.0 }.sqrt();
                    }
                }
            },
        );
        distances
    }
}

fn squared_lengths(points: &Matrix) -> Vec<f32> {
    let mut lengths = Vec::with_capacity(points.n_rows());
    dispatch(
        #[inline(always)]
        |_| {
            for point in points.rows() {
                lengths.push(dot(point, point));
            }
        },
    );
    lengths
}
