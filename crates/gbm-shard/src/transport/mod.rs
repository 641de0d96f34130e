//! How a request reaches the rows.
//!
//! [`shard`] is the interface that training uses. Behind it, a local shard answers directly, a [`scanned`] shard reads
//! its input again, and [`remote`] shards exchange messages in the [`wire`] format. The [`registry`] lists every
//! request, which the last two kinds need.

pub(crate) mod registry;
pub(crate) mod remote;
pub(crate) mod scanned;
pub(crate) mod shard;
pub(crate) mod wire;
