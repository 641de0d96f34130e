//! Compares the blocked arithmetic with its definitions, at sizes on each side of every block's.

use gbm_base::numeric::simd::forced;

use super::{Cholesky, Matrix};
use crate::random::Random;

fn random_matrix(n_rows: usize, n_columns: usize) -> Matrix {
    let mut random = Random::new(n_rows as u64, n_columns);
    Matrix::from_fn(n_rows, n_columns, |_, _| random.centred())
}

fn largest_difference(a: &Matrix, b: &Matrix) -> f32 {
    a.values.iter().zip(&b.values).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

#[test]
fn a_product_adds_its_terms_in_order_on_every_instruction_set() {
    for [n_rows, depth, n_columns] in [[1, 1, 1], [5, 3, 17], [6, 128, 64], [7, 129, 33], [13, 300, 130]] {
        let (left, right) = (random_matrix(n_rows, depth), random_matrix(depth, n_columns));
        let expected = Matrix::from_fn(n_rows, n_columns, |row, column| {
            left.row(row).iter().zip(right.column(column)).fold(0.0, |sum, (a, b)| a.mul_add(b, sum))
        });
        forced::on_each_level(|| {
            assert_eq!(left.times(&right), expected);
            assert_eq!(left.transposed().transposed_times(&right), expected);
        });
    }
}

#[test]
fn a_factorisation_inverts_and_solves() {
    for size in [1, 2, 12, 13, 96, 97, 205] {
        let factor = random_matrix(3 * size + 5, size);
        let matrix = factor.transposed_times(&factor);
        let cholesky = Cholesky::factor(matrix.clone()).unwrap();
        let identity = Matrix::from_fn(size, size, |row, column| f32::from(row == column));
        assert!(largest_difference(&cholesky.inverse().times(&matrix), &identity) < 1e-4, "size {size}");

        let solutions = random_matrix(3, size);
        let mut found = solutions.times(&matrix);
        cholesky.solve_lower(&mut found);
        cholesky.solve_upper(&mut found);
        assert!(largest_difference(&found, &solutions) < 1e-4, "size {size}");
    }
}

#[test]
fn an_indefinite_matrix_has_no_factorisation() {
    assert!(Cholesky::factor(Matrix { n_columns: 2, values: vec![1.0, 2.0, 2.0, 1.0] }).is_none());
}
