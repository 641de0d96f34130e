//! The limit that the scheduler, the executors and the client must agree on.

/// The size of the largest message between two processes. One batch of models can exceed Ballista's default of 16 MiB.
pub const MAX_MESSAGE_BYTES: u32 = 1 << 30;
