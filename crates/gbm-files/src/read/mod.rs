//! Reading: from a path or a `CREATE EXTERNAL TABLE` to a plan that scans the files.

mod arrow_files;
mod catalog;
mod profiles;
mod schemas;
mod snapshot;
mod source;
mod table;

pub use self::catalog::{register_external_tables, with_paths_as_tables};
pub use self::snapshot::Snapshot;
pub use self::source::FormatSource;
pub use self::table::FileTable;
