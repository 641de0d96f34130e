//! The only way in which training sees rows: it sends requests to a shard, and gets answers that merge exactly.
//!
//! A [`LocalShard`] holds rows in this process and works on all its threads. A list of shards is itself a shard.
//! Requests and answers serialize, so one may be anywhere. The table may be divided among shards in any way that keeps
//! each `group` together or, without that option, the rows that have the same features.
//!
//! | Stage | Requests | What the shard keeps |
//! |---|---|---|
//! | [`read`] | `ReadRows`, `CompareOffsets`, `ProfileFeatures` | The usable rows, and their raw columns |
//! | [`terms`] | `CountLengths`, `SampleTexts`, `TallyTerms`, `CountTerms` | |
//! | [`table`] | `BinRows`, `ProfileTarget` | Bins and [`keys`]. The raw columns go. |
//! | [`survey`] | `SumTarget`, `TargetsByBin`, `MarkCombinations` | |
//! | [`selection`] | `CountRows`, `CountGroups`, `KeySpans` | |
//! | [`run`] | `StartRun`, `AddBase`, `Evaluate`, `KeepScores`, `Predict`, `EndRun` | For each run, its rows' scores and gradients |
//! | [`bags`] | `SumTerms`, `TermGradients`, `SketchBags` | |
//! | [`columns`] | `SumCells`, `GatherColumns`, `AddEffects` | For each run, its rows' bins |
//! | [`tree`] | `StartTree`, `SplitLeaves`, `SumLeaves`, `ResidualSpans`, `SumMoments`, `AddTree` | For each tree, the rows of its leaves |
//! | [`blend`] | `EndBoosting`, `Blend`, `SumPredictions` | For each run, only its scores |
//! | [`held_out`] | `SampleHeldOut` | |

pub(crate) mod bags;
pub(crate) mod blend;
pub(crate) mod columns;
pub(crate) mod held_out;
pub(crate) mod keys;
mod local;
pub(crate) mod read;
pub(crate) mod run;
pub(crate) mod selection;
pub(crate) mod survey;
pub(crate) mod table;
pub(crate) mod terms;
pub(crate) mod tree;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use local::{LocalShard, RawColumns};

use crate::Result;
use crate::error::error;
use crate::numeric::{Merge, tasks};

pub(crate) trait Request: Serialize + DeserializeOwned + Sync {
    type Answer: Merge + Serialize + DeserializeOwned + Send;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer>;
}

/// Some of a table's rows. Requests about different runs, or different trees, may come at the same time.
pub(crate) trait Shard: Sync {
    fn ask<R: Request>(&self, request: &R) -> Result<R::Answer>;
}

impl<S: Shard> Shard for Vec<S> {
    fn ask<R: Request>(&self, request: &R) -> Result<R::Answer> {
        let answers = tasks::map(self, usize::MAX, |shard| shard.ask(request));
        Merge::merge_all(answers.into_iter().collect::<Result<Vec<_>>>()?).ok_or_else(out_of_turn)
    }
}

/// The error for a request about something that the shard does not have.
fn out_of_turn() -> crate::Error {
    error!(Internal, "a fault in arrow-gbm, please report it: a shard got a request out of turn")
}
