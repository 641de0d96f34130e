//! Exact TreeSHAP. The input is a block of rows, and the output is each feature's Shapley value for one raw score.
//! An absent feature is averaged over the training rows, by the cover of the leaves.
//!
//! Let each feature be present with probability `t`. A feature's Shapley value is the integral, over `t` from 0 to 1,
//! of the derivative of the expected score with respect to that feature's probability. At a split, a row goes left with
//! probability
//!
//! ```text
//! m(t) = r + u * a(t)        a(t) = t / (t + (1 - t) * z)
//! ```
//!
//! - `r` is the left child's fraction of the split's cover.
//! - `z` is the product of the cover fractions along the path, at the splits above that use the same feature.
//! - `a(t)` is the probability that the feature is present, given that the row has followed the path at those splits.
//! - `u` is 0 if the row's value leaves the path at one of those splits. Otherwise it is `1 - r` if the value goes
//!   left, and `-r` if it goes right.
//!
//! The split adds this to its feature's Shapley value:
//!
//! ```text
//! u * integral of reach(t) * (mean_left(t) - mean_right(t)) * a'(t)
//! ```
//!
//! Here `reach` is the probability of arriving at the split, and `mean` is the expected value below a child. Summed
//! over a tree, the integrand is a polynomial whose degree is below `d`, the largest number of distinct features on a
//! path. So `ceil(d / 2)` Gauss-Legendre points integrate it exactly.
//!
//! `traversal.rs` computes everything that does not depend on the row, and `kernel.rs` computes the rest.

mod explainer;
mod kernel;
mod quadrature;
mod tokens;
mod traversal;

pub use explainer::Explainer;
pub use tokens::TokenExplainer;

#[cfg(test)]
mod tests;
