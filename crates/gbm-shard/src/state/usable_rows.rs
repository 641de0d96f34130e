//! The rows between their reading and their binning.

use std::collections::BTreeMap;

use gbm_base::data::{Categories, Dataset};
use gbm_base::memory::Reservation;

use crate::state::raw_columns::RawColumns;

/// The rows that have a target and a weight, before they are binned. Codes are among this shard's own categories.
pub struct Usable<'a> {
    pub raw: RawColumns,
    /// Where the rows are in the columns. `None` means all of them.
    pub picked: Option<Vec<u32>>,
    pub dataset: Dataset,
    /// What a classifier's targets and the groups are codes of.
    pub labels: Option<Categories>,
    pub groups: Option<Categories>,
    /// The options `validation` and `fold` on each row, or empty.
    pub marks: Vec<bool>,
    pub folds: Vec<f64>,
    /// For each feature that has been profiled as categorical, its categories and each row's code.
    pub codes: BTreeMap<usize, (Categories, Vec<u32>)>,
    pub reservation: Reservation<'a>,
}
