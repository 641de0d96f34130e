//! The trait of every request.

use gbm_base::Result;
use gbm_base::numeric::Merge;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::local_shard::LocalShard;

pub trait Request: Serialize + DeserializeOwned + Sync {
    type Answer: Merge + Serialize + DeserializeOwned + Send;

    /// Whether it may travel with the next request. It must have nothing to answer, and nothing to refuse.
    const CAN_WAIT: bool = false;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer>;
}
