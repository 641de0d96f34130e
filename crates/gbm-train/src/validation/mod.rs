//! Chooses the rows that training validates on, and divides rows into folds.
//!
//! A random split keeps the rows of a group, and the copies of a row, on one side. It is also stratified by label,
//! except for a single holdout of groups. A forward split holds out the rows of a period, and trains on earlier rows.

mod forward;
mod groups;
mod holdout;
mod splits;
mod timeline;

pub(crate) use forward::{choose_periods, forward_split, groups_recur, separate_groups};
pub(crate) use holdout::{Holdout, choose_holdout, later_holdout, validation_splits};
pub(crate) use splits::assign_folds;
pub(crate) use timeline::Timeline;
