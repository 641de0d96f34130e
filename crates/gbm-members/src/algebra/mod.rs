//! Dense linear algebra in single precision.
//!
//! Every sum is taken in one fixed order, so the results have the same bits on every instruction set. Libraries of
//! linear algebra choose their order by the processor, which is why none is used here.

mod cholesky;
mod matrix;
mod product;
#[cfg(test)]
mod tests;

pub(crate) use cholesky::Cholesky;
pub use matrix::Matrix;
pub(crate) use product::dot;
