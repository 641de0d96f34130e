//! The request behind Cox's loss.

use serde::{Deserialize, Serialize};

use super::run::{Role, RunId};
use super::{LocalShard, Request};
use crate::Result;
use crate::loss::cox::RiskSums;
use crate::threads::lock;

/// What each row adds to its cell.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Summand {
    Rows,
    Weights,
    /// Its weight times its hazard ratio.
    Risks,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SumRisks {
    pub run: RunId,
    pub role: Role,
    pub summand: Summand,
    pub scale: f64,
}

impl Request for SumRisks {
    type Answer = RiskSums;

    fn answer(&self, shard: &LocalShard) -> Result<RiskSums> {
        let run = shard.run(self.run)?;
        let (set, output) = (&run.sets[self.role as usize], lock(&run.outputs[0]));
        let weights = set.dataset.weight.as_deref().filter(|_| self.summand != Summand::Rows);
        let scores = Some(&output.scores[self.role as usize][..]).filter(|_| self.summand == Summand::Risks);
        Ok(RiskSums::new(&set.cells, run.cells, weights, scores, self.scale))
    }
}
