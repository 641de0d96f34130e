//! Holds the training rows, and answers requests about them.
//!
//! Training never sees a row. It sends a [`Request`] to a [`Shard`], and gets an answer that merges exactly, so the
//! model does not depend on how the table is divided among shards. Any division is allowed that keeps each `group`
//! together or, without that option, the rows that have the same features. [`RawColumns::assign_shards`] makes one.
//!
//! Each folder imports only those above it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `state` | What a [`LocalShard`] stores: the raw columns, the binned table, and the runs of boosting |
//! | [`requests`] | Each request, beside its answer and the code that computes that answer from the state |
//! | `transport` | How a request reaches the rows: directly, through a [`ScannedShard`], or through [`RemoteShards`] |
//!
//! To add a statistic of the rows:
//!
//! 1. In `requests/`, declare a struct and implement [`Request`] for it. `requests/survival.rs` is a short example.
//! 2. Add the struct to the list in `transport/registry.rs`.

mod error;
pub mod requests;
mod state;
mod transport;

pub use requests::request::Request;
pub use state::distance::{Distance, DistanceTerm};
pub use state::duplicates::{DuplicateStats, Gcd};
pub use state::local_shard::LocalShard;
pub use state::per_set::{PerSet, Role};
pub use state::raw_columns::RawColumns;
pub use state::row_set::LossTotals;
pub use state::run::{PROJECTION, RunId, TreeId};
pub use state::selection::{FoldAssignment, RowSplit, Selection};
pub use state::shuffle::{PERIODS, RowShuffle, Together};
pub use state::term_weights::TermWeights;
pub use state::text_columns::{MAX_FLAGS, NumericTextColumn, TextColumns};
pub use transport::registry::reply;
pub use transport::remote::{Exchange, RemoteShards};
pub use transport::scanned::{Blocks, ScannedShard};
pub use transport::shard::{Call, Shard};
pub use transport::wire::error_reply;
