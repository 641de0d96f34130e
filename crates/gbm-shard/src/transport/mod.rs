//! How a request reaches the rows.

pub(crate) mod registry;
pub(crate) mod remote;
pub(crate) mod scanned;
pub(crate) mod shard;
pub(crate) mod wire;
