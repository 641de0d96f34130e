//! Turns a path or a `CREATE EXTERNAL TABLE` into a plan that scans the files.

mod arrow_files;
mod catalog;
mod file_set;
mod profiles;
mod schemas;
mod snapshot;
mod source;
mod stored_file;
mod table;
mod types;

pub use self::catalog::{register_external_tables, with_paths_as_tables};
pub use self::snapshot::Snapshot;
pub use self::source::FormatSource;
pub use self::table::FileTable;
