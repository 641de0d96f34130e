//! Turns features into columns of bins. Growing a tree sees only those columns, never the features' values.
//!
//! A feature's bins are chosen once, from a [`FeatureProfile`] of all the rows. A feature gives one column, or none if
//! it is constant. A feature with more categories than bins is also [target-encoded](encode), separately for each set
//! of training rows, which gives it more columns. Free text and tags get only encoded columns.
//!
//! The last bin of every column holds the missing values.

mod column;
mod distribution;
mod edges;
pub mod encode;
mod fill;
mod mapper;
mod profile;
mod row_major;
mod sketch;

pub use column::BinnedColumn;
pub(crate) use column::add_byte_values;
pub use distribution::TermTotals;
pub use mapper::{BinMapper, DEFAULT_MAX_BINS, FeatureBins};
pub use profile::{CategoryCounts, FeatureProfile};
pub use row_major::{RowMajorBins, RowMajorCopy};
pub use sketch::{Run, ValueSketch};
