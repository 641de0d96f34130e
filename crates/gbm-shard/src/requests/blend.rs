//! Requests that combine the raw scores of several runs into those of an ensemble.
//!
//! The runs must have finished boosting, and must have the same sets of rows.

use std::borrow::Cow;

use gbm_base::memory::Purpose;
use gbm_base::numeric::math::exp;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_base::threads::lock;
use gbm_base::{Result, merge_fields};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::RunId;

/// Sets a run's raw scores on one set of rows to those of a weighted ensemble of runs.
///
/// With `start` as the raw score before the first tree, each score becomes
/// `start + shift + sum(weight * (member's best score - start))`.
#[derive(Serialize, Deserialize)]
pub struct BlendScores<'a> {
    pub run: RunId,
    pub role: Role,
    /// The constant that was added to each output before the first tree.
    pub base_scores: Cow<'a, [f64]>,
    pub members: Cow<'a, [BlendMember]>,
    pub shift: f64,
}

/// A run whose best scores have been saved, and its weight in the ensemble.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BlendMember {
    pub run: RunId,
    pub weight: f64,
}

impl Request for BlendScores<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let (run, role, n_outputs) = (shard.run(self.run)?, self.role, self.base_scores.len());
        let start_weight = 1.0 - self.members.iter().map(|member| member.weight).sum::<f64>();
        for (output, base_score) in self.base_scores.iter().enumerate() {
            let mut scores = run.sets[role].initial_scores(&run.table, output, n_outputs);
            if lock(&run.outputs[output]).scores[role].is_empty() {
                lock(&run.reservation).grow(size_of_val(&scores[..]), Purpose::Scores(n_outputs))?;
            }
            tasks::update(&mut scores, |_, score| *score = start_weight * (*score + base_score) + self.shift);
            for &BlendMember { run: member, weight } in &*self.members {
                let member = shard.run(member)?;
                let best_scores = &lock(&member.outputs[output]).best_scores[role];
                if best_scores.len() != scores.len() {
                    return Err(out_of_order());
                }
                tasks::update(&mut scores, |row, score| *score += weight * best_scores[row]);
            }
            lock(&run.outputs[output]).scores[role] = scores;
        }
        Ok(())
    }
}

/// Asks for the totals of the training rows' targets and predictions, under a log link.
#[derive(Serialize, Deserialize)]
pub struct SumPredictions {
    pub run: RunId,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PredictionTotals {
    /// The sum of `weight * target`.
    pub targets: ExactSum,
    /// The sum of `weight * exp(score)`.
    pub predictions: ExactSum,
}

merge_fields!(PredictionTotals { targets, predictions });

impl Request for SumPredictions {
    type Answer = PredictionTotals;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let (metadata, scores) = (&run.sets.train.metadata, &lock(&run.outputs[0]).scores.train);
        Ok(tasks::map_merge(scores.len(), |rows| PredictionTotals {
            targets: rows.clone().map(|row| metadata.weight_of(row) * metadata.target[row]).collect(),
            predictions: rows.map(|row| metadata.weight_of(row) * exp(scores[row])).collect(),
        }))
    }
}
