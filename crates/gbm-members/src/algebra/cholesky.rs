//! The Cholesky factorisation of a positive definite matrix, and the solutions that it gives.

use std::ops::Range;

use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks::ranges;

use super::matrix::Matrix;
use super::product::{Factor, add_product, add_scaled, dot};

/// Rows are eliminated in blocks within blocks, so that nearly all the work is in products of matrices.
const BLOCK_ROWS: usize = 96;
const INNER_BLOCK_ROWS: usize = 12;

/// The upper triangular `U` for which a matrix equals `U' U`. The values below its diagonal mean nothing.
pub(crate) struct Cholesky(Matrix);

/// Returns the steps that eliminate `size` rows. Each has some rows, and the finished rows to subtract from them.
/// A row is finished by the step that has it alone, which is marked as the last.
fn elimination_steps(size: usize) -> Vec<(Range<usize>, Range<usize>, bool)> {
    let mut steps = Vec::new();
    for block in ranges(size, BLOCK_ROWS) {
        steps.push((block.clone(), 0..block.start, false));
        for inner in ranges(block.len(), INNER_BLOCK_ROWS) {
            let inner = block.start + inner.start..block.start + inner.end;
            steps.push((inner.clone(), block.start..inner.start, false));
            steps.extend(inner.clone().map(|row| (row..row + 1, inner.start..row, true)));
        }
    }
    steps
}

/// Subtracts the product of `left` and `right` from `rows`, whose values begin `step` apart.
fn subtract_product(rows: &mut [f32], step: usize, left: &[f32], right: &[f32], shape: [usize; 3]) {
    match shape {
        [1, depth, n_columns] => dispatch(
            #[inline(always)]
            |_| {
                for term in 0..depth {
                    add_scaled(&mut rows[..n_columns], -left[term * step], &right[term * step..]);
                }
            },
        ),
        _ => {
            add_product(rows, step, -1.0, Factor::by_rows(left, step).transposed(), Factor::by_rows(right, step), shape)
        }
    }
}

impl Cholesky {
    /// Reads only the upper triangle of `matrix`. Returns `None` if rounding shows it not to be positive definite.
    pub fn factor(mut matrix: Matrix) -> Option<Self> {
        let size = matrix.n_columns;
        for (rows, finished, is_last) in elimination_steps(size) {
            let (above, below) = matrix.values.split_at_mut(rows.start * size + rows.start);
            let source = &above[finished.start * size + rows.start..];
            subtract_product(below, size, source, source, [rows.len(), finished.len(), size - rows.start]);
            if is_last {
                let factor = Some(1.0 / below[0].sqrt()).filter(|factor| factor.is_normal())?;
                below[..size - rows.start].iter_mut().for_each(|value| *value *= factor);
            }
        }
        Some(Self(matrix))
    }

    /// Returns the inverse of the matrix that was factored.
    pub fn inverse(&self) -> Matrix {
        // `lower` becomes the inverse of `U'`.
        let (size, upper) = (self.0.n_columns, &self.0.values);
        let mut lower = Matrix::zeros(size, size);
        lower.values.iter_mut().step_by(size + 1).for_each(|value| *value = 1.0);
        for (rows, finished, is_last) in elimination_steps(size) {
            let (above, below) = lower.values.split_at_mut(rows.start * size);
            // Those rows of `lower` are zero beyond their diagonal, so each later block of them reaches further.
            for part in ranges(finished.len(), BLOCK_ROWS) {
                let (first, end) = (finished.start + part.start, finished.start + part.end);
                let shape = [rows.len(), part.len(), end];
                subtract_product(below, size, &upper[first * size + rows.start..], &above[first * size..], shape);
            }
            if is_last {
                let factor = 1.0 / upper[rows.start * (size + 1)];
                below[..rows.end].iter_mut().for_each(|value| *value *= factor);
            }
        }
        let mut inverse = Matrix::zeros(size, size);
        for rows in ranges(size, BLOCK_ROWS) {
            let source = &lower.values[rows.start * size..];
            let (left, right) =
                (Factor::by_rows(&source[rows.start..], size).transposed(), Factor::by_rows(source, size));
            let shape = [rows.len(), size - rows.start, rows.end];
            add_product(&mut inverse.values[rows.start * size..], size, 1.0, left, right, shape);
        }
        for row in 0..size {
            for column in row + 1..size {
                inverse.values[row * size + column] = inverse.values[column * size + row];
            }
        }
        inverse
    }

    /// Replaces each row `b` of `vectors` by the `x` for which `U' x = b`.
    pub fn solve_lower(&self, vectors: &mut Matrix) {
        dispatch(
            #[inline(always)]
            |_| {
                for (index, row) in self.0.rows().enumerate() {
                    for vector in vectors.rows_mut() {
                        let value = vector[index] / row[index];
                        vector[index] = value;
                        add_scaled(&mut vector[index + 1..], -value, &row[index + 1..]);
                    }
                }
            },
        );
    }

    /// Replaces each row `b` of `vectors` by the `x` for which `U x = b`.
    pub fn solve_upper(&self, vectors: &mut Matrix) {
        dispatch(
            #[inline(always)]
            |_| {
                for index in (0..self.0.n_columns).rev() {
                    let row = self.0.row(index);
                    for vector in vectors.rows_mut() {
                        vector[index] = (vector[index] - dot(&row[index + 1..], &vector[index + 1..])) / row[index];
                    }
                }
            },
        );
    }
}
