//! Reads Arrow columns in place, as numbers or categories.
//!
//! Equal values read the same whatever their physical type, chunking or dictionary.

mod category;
mod column;
mod dataset;
mod family;
mod lookup;
mod number;
mod regrouped;
mod source;

pub(crate) use category::{Categories, MISSING, number_text};
pub use column::Column;
pub(crate) use column::{Places, Rows, row_count, rows_by_key};
pub(crate) use dataset::{Dataset, take};
pub(crate) use family::Family;
pub(crate) use lookup::{Lookup, factorize};
pub(crate) use regrouped::Order;
pub(crate) use source::{Source, check_distinct, folded};
