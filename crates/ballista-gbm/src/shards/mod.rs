//! One model on all the executors.
//!
//! The client opens a shard on each executor's [`service`], and holds it by a lease. An ordinary job [`load`]s the
//! rows: its tasks deal them to the shards, which keep them in a [`spool`] on disk and scan that to bin them. The client
//! then is the [`driver`] of training, over the [`wire`], and holds no task slot. [`plan`] decides when to do all this.

mod driver;
mod load;
mod plan;
mod service;
mod spool;
mod wire;

pub use load::load_function;
pub use plan::{EXECUTORS, with_models_trained};
pub use service::serve;
