//! Weighs together the scores of runs that have ended, and that had the same rows.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::math::exp;
use gbm_base::numeric::{ExactSum, tasks};
use gbm_base::threads::lock;
use serde::{Deserialize, Serialize};

use crate::run::{Output, Role, RowSet, RunId};
use crate::{LocalShard, Request, out_of_turn};

/// Lets go of all that a run needs only to grow trees.
#[derive(Serialize, Deserialize)]
pub struct EndBoosting {
    pub run: RunId,
    /// Whether the training rows stay. Their latest scores are kept, unless earlier ones have been.
    pub keeps_train: bool,
}

impl Request for EndBoosting {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let mut run = lock(&shard.runs).remove(&self.run).and_then(Arc::into_inner).ok_or_else(out_of_turn)?;
        (run.columns, run.lanes) = Default::default();
        if !self.keeps_train {
            run.sets[0] = RowSet::empty();
        }
        for output in &run.outputs {
            let Output { scores: [latest, ..], mut kept, .. } = std::mem::take(&mut *lock(output));
            if self.keeps_train && kept[0].is_empty() {
                kept[0] = latest;
            }
            lock(output).kept = kept;
        }
        let bytes = |set: &RowSet| {
            let copied = if set.picked.is_some() { set.dataset.row_bytes() + 4 } else { 0 };
            set.rows * (copied + 8 * run.outputs.len())
        };
        run.reservation = Mutex::new(Reservation::new(shard.monitor));
        lock(&run.reservation).grow(run.sets.iter().map(bytes).sum(), Purpose::Scores(run.outputs.len()))?;
        lock(&shard.runs).insert(self.run, Arc::new(run));
        Ok(())
    }
}

/// Sets the scores of one set of rows: the starting ones, plus a share of what each member's trees add to those.
#[derive(Serialize, Deserialize)]
pub struct Blend<'a> {
    pub run: RunId,
    pub role: Role,
    /// What was added to each output before the first tree.
    pub base: Cow<'a, [f64]>,
    /// Runs whose scores were kept, with their weights.
    pub members: Cow<'a, [(RunId, f64)]>,
    /// Added to every score.
    pub shift: f64,
}

impl Request for Blend<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let (run, role, outputs) = (shard.run(self.run)?, self.role as usize, self.base.len());
        let rest = 1.0 - self.members.iter().map(|(_, weight)| weight).sum::<f64>();
        for (output, base) in self.base.iter().enumerate() {
            let mut scores = run.sets[role].first_scores(&run.table, output, outputs);
            if lock(&run.outputs[output]).scores[role].is_empty() {
                lock(&run.reservation).grow(8 * scores.len(), Purpose::Scores(outputs))?;
            }
            tasks::update(&mut scores, |_, score| *score = rest * (*score + base) + self.shift);
            for &(member, weight) in &*self.members {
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
    type Answer = [ExactSum; 2];

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let (dataset, scores) = (&run.sets[0].dataset, &lock(&run.outputs[0]).scores[0]);
        Ok(tasks::merged(scores.len(), |rows| {
            let targets = rows.clone().map(|row| dataset.weight_of(row) * dataset.target[row]);
            [targets.collect(), rows.map(|row| dataset.weight_of(row) * exp(scores[row])).collect()]
        }))
    }
}
