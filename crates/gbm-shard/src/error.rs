//! The error for a request that arrives in the wrong order.

use gbm_base::error;

/// Returns the error for a request that needs state which the shard does not have, such as a run that has ended.
pub(crate) fn out_of_order() -> gbm_base::Error {
    error!(Internal, "a fault in arrow-gbm, please report it: a shard got a request out of order")
}
