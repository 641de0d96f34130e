//! Reads files and folders as DataFusion tables, and provides a `COPY` that is atomic.
//!
//! A path in `FROM` and a `CREATE EXTERNAL TABLE` both create a [`FileTable`]. Each scan lists the table's files again,
//! and records them in a [`Snapshot`], which can be sent to a cluster. DataFusion decodes Parquet and Avro, and
//! `gbm-formats` decodes CSV, JSON and Excel. `COPY` and `INSERT` both write through a [`Destination`].

mod format;
mod listing;
mod partitions;
mod read;
mod table_formats;
mod tasks;
mod versions;
mod warnings;
mod write;

pub use crate::read::{FileTable, FormatSource, Snapshot, register_external_tables, with_paths_as_tables};
pub use crate::warnings::Warnings;
pub use crate::write::{
    Destination, PendingFiles, check_table_keeps_model, copy_to_parquet_file, has_binary_column, has_binary_value,
    plan_copy, prepare_copy, wait_for_cleanup,
};
