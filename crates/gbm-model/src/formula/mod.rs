//! A loss that a user writes as a SQL expression of `target` and `prediction`.
//!
//! The text is compiled in four steps:
//!
//! 1. `parse` turns it into a `syntax` tree.
//! 2. `graph` rewrites the tree as a function of the raw score, simplifies it and differentiates it.
//! 3. `program` evaluates the loss, the gradient and the hessian on blocks of rows.
//! 4. `shape` decides how training should find leaf values.

mod compiled;
mod graph;
mod link;
mod parse;
mod program;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;

pub use compiled::Formula;
pub use link::Link;
pub use shape::LossShape;
