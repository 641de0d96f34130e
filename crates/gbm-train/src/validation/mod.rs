//! Chooses the rows that training validates on, and divides rows into folds.
//!
//! Every split is stratified by label, and keeps the rows of a group, and the copies of a row, on one side.

mod groups;
mod holdout;
mod splits;

pub(crate) use holdout::{Holdout, choose_holdout, validation_splits};
pub(crate) use splits::assign_folds;
