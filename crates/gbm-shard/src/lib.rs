//! The only way in which training sees rows: it sends requests to a shard, and gets answers that merge exactly.

mod error;
pub mod requests;
mod state;
mod transport;

pub use state::local_shard::LocalShard;
pub use state::per_set::{PerSet, Role};
pub use state::raw_columns::RawColumns;
pub use state::row_keys::{DuplicateStats, Gcd};
pub use state::run::{LossTotals, RunId, TreeId};
pub use state::selection::{FoldAssignment, RowSplit, Selection};
pub use state::shuffle::RowShuffle;
pub use state::text_columns::{MAX_FLAGS, NumericTextColumn, TermWeights, TextColumns};
pub use transport::registry::reply;
pub use transport::remote::{Exchange, RemoteShards};
pub use transport::scanned::{Blocks, ScannedShard};
pub use transport::shard::{Call, Shard};
pub use transport::wire::error_reply;
