//! The *members* of a hybrid model that are not trees: a linear model, kernel ridge regression and small networks.
//!
//! Each member maps a row of standardised [`Inputs`] to a change in its raw scores. [`try_members`] fits every kind on
//! the folds of a [`Problem`]. The caller weights them against its trees, and stores the useful ones as a [`Blend`].
//!
//! | Module | Job |
//! |---|---|
//! | `algebra` | Matrices whose arithmetic gives the same bits on every machine |
//! | `random`, `optimise` | Seeded random numbers, Adam and L-BFGS |
//! | `inputs` | Turn features into standardised columns |
//! | `problem` | The rows that members learn from, their folds and their loss |
//! | `linear`, `kernel`, `network` | The three kinds of member |
//! | `member` | The interface that they share |
//! | `blend`, `shapley` | Predict with a weighted sum of members, and explain its predictions |
//!
//! Models store the types that derive `Serialize` as they are, so the order of their fields and variants must never
//! change.
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

mod algebra;
mod blend;
mod inputs;
mod kernel;
mod linear;
mod member;
mod network;
mod optimise;
mod problem;
mod random;
mod shapley;

pub use algebra::Matrix;
pub use blend::Blend;
pub use inputs::{FeatureValues, Inputs};
pub use member::{Member, Trial, WORKING_BYTES, try_members};
pub use problem::{Fold, Loss, Problem, ResponseKind, Subset};
