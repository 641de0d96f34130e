//! The only way in which training sees rows: it sends requests to a shard, and gets answers that merge exactly.
//!
//! A [`LocalShard`] holds rows in this process and works on all its threads. A [`ScannedShard`] reads its raw rows again
//! rather than hold them, and [`RemoteShards`] are in other processes. The table may be divided among shards in any way
//! that keeps each `group` together or, without that option, the rows that have the same features.
//!
//! | Stage | Requests | What the shard keeps |
//! |---|---|---|
//! | [`read`] | `ReadRows` | The usable rows, and their raw columns |
//! | [`features`] | `CompareOffsets`, `ProfileFeatures` | Each category's code |
//! | [`terms`] | `CountLengths`, `SampleTexts`, `TallyTerms`, `CountTerms` | |
//! | [`bin`] | `BinRows` | A [`table`] of bins and [`keys`]. The raw columns go. |
//! | [`survey`] | `ProfileTarget`, `SumTarget`, `TargetsByBin`, `MarkCombinations` | |
//! | [`selection`] | `CountRows`, `CountGroups`, `KeySpans` | |
//! | [`run`] | `StartRun`, `AddBase`, `Evaluate`, `KeepScores`, `Predict`, `EndRun` | For each run, its rows' scores and gradients |
//! | [`survival`] | `SumRisks` | |
//! | [`bags`] | `SumTerms`, `TermGradients`, `SketchBags` | |
//! | [`columns`] | `SumCells`, `GatherColumns`, `AddEffects` | For each run, its rows' bins |
//! | [`tree`] | `StartTree`, `SplitLeaves`, `SumLeaves`, `AddTree` | For each tree, the rows of its leaves |
//! | [`steps`] | `ResidualSpans`, `SumMoments`, `FindFault` | |
//! | [`blend`] | `EndBoosting`, `Blend`, `SumPredictions` | For each run, only its scores |
//! | [`held_out`] | `SampleHeldOut` | |

pub mod bags;
pub mod bin;
pub mod blend;
pub mod columns;
pub mod features;
pub mod held_out;
pub mod keys;
mod local;
mod raw;
pub mod read;
pub mod remote;
pub mod run;
pub mod scanned;
pub mod selection;
mod shard;
pub mod steps;
pub mod survey;
pub mod survival;
mod table;
pub mod terms;
pub mod tree;

use gbm_base::numeric::Merge;
use gbm_base::{Result, error};
pub use local::LocalShard;
pub use raw::RawColumns;
use remote::Named;
pub use remote::RemoteShards;
pub use scanned::ScannedShard;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use shard::{Call, Shard};

pub trait Request: Named + Serialize + DeserializeOwned + Sync {
    type Answer: Merge + Serialize + DeserializeOwned + Send;

    /// Whether it looks at the raw rows, between their reading and their binning.
    const IS_RAW: bool = false;
    /// Whether it may travel with the next request. It must have nothing to answer, and nothing to refuse.
    const CAN_WAIT: bool = false;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer>;

    fn answer_by_scan(&self, shard: &ScannedShard) -> Result<Self::Answer> {
        if Self::IS_RAW { shard.merged(self) } else { self.answer(&shard.binned) }
    }
}

/// The error for a request about something that the shard does not have.
fn out_of_turn() -> gbm_base::Error {
    error!(Internal, "a fault in arrow-gbm, please report it: a shard got a request out of turn")
}
