//! What a shard stores. Nothing here knows about requests, or about how they travel.
//!
//! A [`local_shard`] takes its rows through three forms: [`raw_columns`], [`usable_rows`] and a binned [`table`]. Each
//! [`run`] of boosting then works on a [`selection`] of the table's rows.

pub(crate) mod distance;
pub(crate) mod duplicates;
pub(crate) mod key_values;
pub(crate) mod local_shard;
pub(crate) mod per_set;
pub(crate) mod raw_columns;
pub(crate) mod row_keys;
pub(crate) mod row_set;
pub(crate) mod run;
pub(crate) mod selection;
pub(crate) mod shuffle;
pub(crate) mod table;
pub(crate) mod term_weights;
pub(crate) mod text_columns;
pub(crate) mod thinning;
pub(crate) mod usable_rows;
