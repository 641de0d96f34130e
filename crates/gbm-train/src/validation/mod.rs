//! Chooses the rows that training validates on, and divides rows into folds.
//!
//! A random split keeps the rows of a group, and the copies of a row, on one side. It is also stratified by label,
//! except for a single holdout of groups.

mod groups;
mod holdout;
mod splits;

pub(crate) use holdout::{Holdout, choose_holdout, validation_splits};
pub(crate) use splits::assign_folds;
