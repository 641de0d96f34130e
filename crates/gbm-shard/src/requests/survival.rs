//! The request behind Cox's loss.

use gbm_base::Result;
use gbm_base::threads::lock;
use gbm_tree::loss::cox::RiskSums;
use serde::{Deserialize, Serialize};

use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;

/// What each row adds to its cell.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Summand {
    Rows,
    Weights,
    /// Its weight times its hazard ratio.
    Risks,
}

#[derive(Serialize, Deserialize)]
pub struct SumRisks {
    pub run: RunId,
    pub role: Role,
    pub summand: Summand,
    pub scale: f64,
}

impl Request for SumRisks {
    type Answer = RiskSums;

    fn answer(&self, shard: &LocalShard) -> Result<RiskSums> {
        let run = shard.run(self.run)?;
        let (set, output) = (&run.sets[self.role], lock(&run.outputs[0]));
        let weights = set.dataset.weight.as_deref().filter(|_| self.summand != Summand::Rows);
        let scores = Some(&output.scores[self.role][..]).filter(|_| self.summand == Summand::Risks);
        Ok(RiskSums::new(&set.cells, run.cells, weights, scores, self.scale))
    }
}
