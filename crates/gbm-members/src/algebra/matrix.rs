//! The matrix type.

use gbm_base::numeric::simd::dispatch;
use serde::{Deserialize, Serialize};

use super::product::{Factor, add_product};

/// A matrix that is stored row by row. It has at least one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub n_columns: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(n_rows: usize, n_columns: usize) -> Self {
        Self { n_columns, values: vec![0.0; n_rows * n_columns] }
    }

    pub fn from_fn(n_rows: usize, n_columns: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut matrix = Self::zeros(n_rows, n_columns);
        for (row, values) in matrix.rows_mut().enumerate() {
            values.iter_mut().enumerate().for_each(|(column, slot)| *slot = value(row, column));
        }
        matrix
    }

    /// Returns a matrix that has this many copies of one row.
    pub(crate) fn repeat(row: &[f32], n_rows: usize) -> Self {
        Self { n_columns: row.len(), values: row.repeat(n_rows) }
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.values.len() / self.n_columns
    }

    /// Returns whether a matrix that was read from a model has this shape, and only finite values.
    pub(crate) fn is_valid(&self, n_rows: usize, n_columns: usize) -> bool {
        let has_shape = self.n_columns == n_columns && n_rows.checked_mul(n_columns) == Some(self.values.len());
        has_shape && n_columns > 0 && self.values.iter().all(|value| value.is_finite())
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.n_columns..][..self.n_columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.n_columns..][..self.n_columns]
    }

    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.n_columns)
    }

    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.n_columns)
    }

    pub(crate) fn column(&self, column: usize) -> impl Iterator<Item = f32> {
        self.rows().map(move |row| row[column])
    }

    /// Returns a copy of some rows.
    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.n_columns);
        rows.iter().for_each(|&row| values.extend_from_slice(self.row(row as usize)));
        Self { n_columns: self.n_columns, values }
    }

    /// The matrix must have a row.
    pub(crate) fn transposed(&self) -> Self {
        Self::from_fn(self.n_columns, self.n_rows(), |row, column| self.values[column * self.n_columns + row])
    }

    pub(crate) fn column_sums(&self) -> Vec<f32> {
        let mut sums = vec![0.0; self.n_columns];
        dispatch(
            #[inline(always)]
            |_| {
                for row in self.rows() {
                    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                }
            },
        );
        sums
    }

    /// Multiplies each row by its factor.
    pub(crate) fn scale_rows(&mut self, factors: &[f32]) {
        self.rows_mut().zip(factors).for_each(|(row, factor)| row.iter_mut().for_each(|value| *value *= factor));
    }

    /// Adds `left` times `right` to this matrix.
    pub(crate) fn add_product(&mut self, left: &Self, right: &Self) {
        let shape = [left.n_rows(), left.n_columns, right.n_columns];
        add_product(&mut self.values, self.n_columns, 1.0, left.as_factor(), right.as_factor(), shape);
    }

    pub(crate) fn times(&self, right: &Self) -> Self {
        let mut product = Self::zeros(self.n_rows(), right.n_columns);
        product.add_product(self, right);
        product
    }

    /// Returns the transpose of this matrix, times `right`.
    pub(crate) fn transposed_times(&self, right: &Self) -> Self {
        let mut product = Self::zeros(self.n_columns, right.n_columns);
        let shape = [self.n_columns, self.n_rows(), right.n_columns];
        add_product(&mut product.values, right.n_columns, 1.0, self.as_factor().transposed(), right.as_factor(), shape);
        product
    }

    fn as_factor(&self) -> Factor<'_> {
        Factor::by_rows(&self.values, self.n_columns)
    }
}
