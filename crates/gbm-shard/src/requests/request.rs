//! The trait that every request implements.

use gbm_base::Result;
use gbm_base::numeric::Merge;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::local_shard::LocalShard;

/// A question about a shard's rows, or an instruction to change the shard's state.
pub trait Request: Serialize + DeserializeOwned + Sync {
    /// Merging the shards' answers must give the same result however the rows are divided, and in any order.
    /// Counts, integer sums and `ExactSum` do that. A floating-point sum does not.
    type Answer: Merge + Serialize + DeserializeOwned + Send;

    /// Whether remote shards may get this request together with the next one, which saves a round trip.
    /// Such a request must have `()` as its answer, and must not be able to reject its input.
    const CAN_BE_DEFERRED: bool = false;

    /// Computes the answer for one shard's rows.
    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer>;
}
