//! The error for a request that arrives in the wrong order.

use gbm_base::error;

/// The error for a request about something that the shard does not have.
pub(crate) fn out_of_turn() -> gbm_base::Error {
    error!(Internal, "a fault in arrow-gbm, please report it: a shard got a request out of turn")
}
