//! Files and folders as DataFusion tables, and a `COPY` that is all or nothing.
//!
//! A query by path and `CREATE EXTERNAL TABLE` both make a [`FileTable`]. Each scan of it lists the files again and
//! fixes them as a [`Snapshot`], which a cluster can be sent. DataFusion decodes Parquet and Avro, and `gbm-formats`
//! decodes CSV, JSON and Excel. `COPY` and `INSERT` both write through a [`Destination`].

mod format;
mod listing;
mod partitions;
mod read;
mod table_formats;
mod write;

use std::sync::Arc;

use arrow_gbm::Monitor;
use datafusion::catalog::Session;

pub use crate::read::{FileTable, FormatSource, Snapshot, register_external_tables, with_paths_as_tables};
pub use crate::write::{Destination, copy_to_parquet_file, plan_copy, prepare_copy, wait_for_cleanup};

/// An extension of a session's configuration, whose monitor is told what a reader has assumed about a file.
pub struct Warnings(pub Arc<dyn Monitor + Send>);

fn warn(session: &dyn Session, warning: &str) {
    if let Some(warnings) = session.config().get_extension::<Warnings>() {
        warnings.0.warning(warning);
    }
}
