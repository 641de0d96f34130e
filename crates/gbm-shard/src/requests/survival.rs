//! The request that sums the risk sets of the Cox loss.

use gbm_base::Result;
use gbm_base::threads::lock;
use gbm_tree::loss::cox::RiskSums;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;

/// Asks for a total over the rows of each [cell](gbm_tree::loss::cox::assign_cells) in one set.
#[derive(Serialize, Deserialize)]
pub struct SumRisks {
    pub run: RunId,
    pub role: Role,
    pub summand: Summand,
    /// Each row's term is multiplied by this and converted to an integer, so that the sums are exact.
    pub scale: f64,
}

/// What each row adds to its cell.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Summand {
    /// The row adds 1.
    Rows,
    /// The row adds its weight.
    Weights,
    /// The row adds its weight times its hazard ratio, which is the exponential of its raw score.
    Risks,
}

impl Request for SumRisks {
    type Answer = RiskSums;

    fn answer(&self, shard: &LocalShard) -> Result<RiskSums> {
        let run = shard.run(self.run)?;
        let (set, output) = (&run.sets[self.role], lock(&run.outputs[0]));
        let weights = set.metadata.weight.as_deref().filter(|_| self.summand != Summand::Rows);
        let scores = (self.summand == Summand::Risks).then_some(&output.scores[self.role][..]);
        Ok(RiskSums::compute(&set.cox_cells, run.n_cox_cells, weights, scores, self.scale))
    }
}
