//! Trains one model on all the executors. Each executor holds a shard: a part of the rows.
//!
//! 1. [`plan`] decides whether a `gbm_train` needs shards.
//! 2. The client's [`driver`] opens a shard in each executor's [`service`], and keeps it open by renewing a lease.
//! 3. An ordinary Ballista job runs the [`load`] aggregate, whose tasks upload each row to its shard.
//! 4. Each shard writes its rows to a [`spool`] on disk, and scans the spool to bin them.
//! 5. The driver runs training by sending requests to the shards, as defined in [`wire`]. This takes no task slot.

mod driver;
mod load;
mod plan;
mod service;
mod spool;
mod wire;

pub use load::load_function;
pub use plan::train_ungrouped_models;
pub use service::serve;
