//! A shard's rows after they have been read, and before they are binned.

use std::collections::BTreeMap;

use gbm_base::data::{Categories, RowMetadata};
use gbm_base::memory::Reservation;

use crate::state::raw_columns::RawColumns;

/// The rows that have a target and a weight other than zero.
///
/// Every code here is an index into this shard's own categories. Binning translates it to the whole table's.
pub(crate) struct UsableRows<'a> {
    pub raw: RawColumns,
    /// The position of each usable row in `raw`. `None` means that every row is usable.
    pub row_indices: Option<Vec<u32>>,
    pub metadata: RowMetadata,
    /// The distinct targets, if `metadata.target` holds codes.
    pub labels: Option<Categories>,
    /// The distinct groups, whose codes are in `metadata.group`.
    pub groups: Option<Categories>,
    /// Each row's value of the option `validation`. It is empty without that option.
    pub validation_mask: Vec<bool>,
    /// Each row's value of the option `fold`, with NaN for NULL. It is empty without that option.
    pub folds: Vec<f64>,
    /// The features that have been profiled as categorical, by index. Binning reuses their codes.
    pub factorized: BTreeMap<usize, FactorizedFeature>,
    pub reservation: Reservation<'a>,
}

/// A categorical feature's distinct values, and each row's index among them.
pub(crate) struct FactorizedFeature {
    pub categories: Categories,
    pub codes: Vec<u32>,
}
