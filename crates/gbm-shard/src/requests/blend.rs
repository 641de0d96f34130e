//! Weighs together the scores of runs that have ended, and that had the same rows.

use std::borrow::Cow;

use gbm_base::memory::Purpose;
use gbm_base::numeric::math::exp;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;

/// Sets the scores of one set of rows: the starting ones, plus a share of what each member's trees add to those.
#[derive(Serialize, Deserialize)]
pub struct BlendScores<'a> {
    pub run: RunId,
    pub role: Role,
    /// What was added to each output before the first tree.
    pub base_scores: Cow<'a, [f64]>,
    /// Runs whose scores were kept, with their weights.
    pub members: Cow<'a, [BlendMember]>,
    /// Added to every score.
    pub shift: f64,
}

impl Request for BlendScores<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let (run, role, outputs) = (shard.run(self.run)?, self.role, self.base_scores.len());
        let rest = 1.0 - self.members.iter().map(|member| member.weight).sum::<f64>();
        for (output, base) in self.base_scores.iter().enumerate() {
            let mut scores = run.sets[role].first_scores(&run.table, output, outputs);
            if lock(&run.outputs[output]).scores[role].is_empty() {
                lock(&run.reservation).grow(8 * scores.len(), Purpose::Scores(outputs))?;
            }
            tasks::update(&mut scores, |_, score| *score = rest * (*score + base) + self.shift);
            for &BlendMember { run: member, weight } in &*self.members {
                let member = shard.run(member)?;
                let kept = &lock(&member.outputs[output]).kept[role];
                (kept.len() == scores.len()).then_some(()).ok_or_else(out_of_turn)?;
                tasks::update(&mut scores, |row, score| *score += weight * kept[row]);
            }
            lock(&run.outputs[output]).scores[role] = scores;
        }
        Ok(())
    }
}

/// Asks for the weighted totals of the training rows' targets, and of the exponentials of their scores.
#[derive(Serialize, Deserialize)]
pub struct SumPredictions {
    pub run: RunId,
}

impl Request for SumPredictions {
    type Answer = PredictionTotals;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let (dataset, scores) = (&run.sets.train.dataset, &lock(&run.outputs[0]).scores.train);
        Ok(tasks::merged(scores.len(), |rows| {
            let targets = rows.clone().map(|row| dataset.weight_of(row) * dataset.target[row]);
            PredictionTotals {
                targets: targets.collect(),
                predictions: rows.map(|row| dataset.weight_of(row) * exp(scores[row])).collect(),
            }
        }))
    }
}
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BlendMember {
    pub run: RunId,
    pub weight: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PredictionTotals {
    pub targets: ExactSum,
    pub predictions: ExactSum,
}
merge_fields!(PredictionTotals { targets, predictions });
