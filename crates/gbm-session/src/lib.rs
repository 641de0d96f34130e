//! A SQL session that parses, plans and runs statements, and prints nothing.
//!
//! [`Session`] combines the dialect of `gbm-sql`, the tables of `gbm-database`, the databases of `gbm-attach`, files,
//! object stores and the gbm functions. It returns results as streams of batches, and reports progress and warnings to
//! a [`QueryMonitor`].
//!
//! The shell is a front end for one `Session`. The server runs its set-up files in one, and has another for each
//! client.

mod attachments;
mod catalog;
mod changes;
mod execution;
mod planned;
mod report;
mod session;
mod stores;
mod transaction;

pub use gbm_database::{Database, Isolation};

pub use crate::execution::state::default_state;
pub use crate::planned::{PlannedStatement, Request, SENT_ROWS};
pub use crate::report::errors::{ErrorDescription, describe_error};
pub use crate::report::monitor::QueryMonitor;
pub use crate::report::notes::Note;
pub use crate::report::secrets::may_hold_secret;
pub use crate::session::{Outcome, Role, Session};
pub use crate::stores::connect_store;
pub use crate::stores::s3::S3Registry;
pub use crate::transaction::command::{Modes, TransactionCommand};
pub use crate::transaction::status::{TransactionStatus, Transactions};

/// Waits until cancelled statements have stopped their Postgres queries and cleaned up their files.
/// Call it before the process exits.
pub async fn wait_for_cleanup() {
    gbm_attach::wait_for_cancel_requests().await;
    gbm_files::wait_for_cleanup().await;
}
