//! What a shard holds.

pub(crate) mod local_shard;
pub(crate) mod per_set;
pub(crate) mod raw_columns;
pub(crate) mod row_keys;
pub(crate) mod run;
pub(crate) mod selection;
pub(crate) mod shuffle;
pub(crate) mod table;
pub(crate) mod text_columns;
pub(crate) mod usable_rows;
