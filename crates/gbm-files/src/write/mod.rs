//! Writing: `COPY`, and `INSERT` into an external table.
//!
//! The query writes into a spool, a temporary file with no name, so a failure or a kill leaves nothing behind. Only when
//! the query has succeeded are its files published: renamed into place on a disk, or uploaded to a store.

mod destination;
mod folder;
mod local;
mod models;
mod publish;
mod remote;
mod sink;
mod spool;
mod statement;

pub use self::destination::Destination;
pub use self::publish::wait_for_cleanup;
pub use self::statement::{copy_to_parquet_file, plan_copy, prepare_copy};
