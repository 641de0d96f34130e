//! Arranges the rows of a call as a panel of time series.
//!
//! The rows may come in any order. `observations` sorts them into series, and `entries` gives each series an entry for
//! every time at which it occurs, up to the end of the forecast. A `history` is the part that one forecast may read.

mod absent;
mod days_off;
pub(crate) mod entries;
pub(crate) mod history;
pub(crate) mod observations;
pub(crate) mod panel;
mod subtotals;
