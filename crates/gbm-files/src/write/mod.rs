//! Writes files, for `COPY` and for `INSERT` into an external table.
//!
//! The query writes into a spool, which is an unnamed temporary file, so a failed or killed query leaves nothing
//! behind. The files are published only when the transaction commits: they are renamed into place on a disk, or
//! uploaded to an object store.

mod destination;
mod folder;
mod local;
mod models;
mod provider;
mod publication;
mod publish;
mod remote;
mod sink;
mod spool;
mod statement;
mod transaction;

pub use self::destination::Destination;
pub use self::models::{check_table_keeps_model, has_binary_column, has_binary_value};
pub use self::publish::wait_for_cleanup;
pub use self::statement::{copy_to_parquet_file, plan_copy, prepare_copy};
pub use self::transaction::PendingFiles;
pub(crate) use self::transaction::StatementFiles;
