//! Requests that read or change the raw scores of a run.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::Purpose;
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_model::metric::Predicted;
use gbm_tree::loss::cox::Cox;
use gbm_tree::loss::gradients::{GradientStats, Pass};
use gbm_tree::loss::{Objective, Rounding};
use serde::{Deserialize, Serialize};

use crate::error::out_of_turn;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::{Output, RunId};

/// Adds a constant to all the scores of each output.
#[derive(Serialize, Deserialize)]
pub struct AddBaseScores<'a> {
    pub run: RunId,
    pub base_scores: Cow<'a, [f64]>,
}

impl Request for AddBaseScores<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        for (output, &base) in shard.run(self.run)?.outputs.iter().zip(&*self.base_scores) {
            let scores = &mut lock(output).scores;
            for role in Role::ALL {
                tasks::update(&mut scores[role], |_, score| *score += base);
            }
        }
        Ok(())
    }
}

/// Evaluates the loss on one set of rows, and the gradients of those that are fitted.
#[derive(Serialize, Deserialize)]
pub struct EvaluateLoss<'a> {
    pub run: RunId,
    pub role: Role,
    pub rounding: Cow<'a, Rounding>,
    /// For Cox's loss, those of each cell. Otherwise empty.
    pub hazards: Cow<'a, [f64]>,
}

impl Request for EvaluateLoss<'_> {
    type Answer = Vec<GradientStats>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let (run, role) = (shard.run(self.run)?, self.role);
        let (set, mut outputs) = (&run.sets[role], run.outputs.iter().map(lock).collect::<Vec<_>>());
        let (scores, gradients): (Vec<_>, Vec<_>) = outputs
            .iter_mut()
            .map(|output| &mut **output)
            .map(|output| (&output.scores[role][..], &mut output.gradients))
            .unzip();
        set.prepare(&scores);
        let (own, cox) = (set.objective(), Cox { cells: &set.cells, hazards: &self.hazards });
        let objective: &dyn Objective = if self.hazards.is_empty() { &**own } else { &cox };
        let pass = Pass { objective, dataset: &set.dataset, scores: &scores, rounding: &self.rounding };
        if let bytes @ 1.. = pass.added_bytes(&gradients) {
            lock(&run.reservation).grow(bytes, Purpose::Scores(scores.len()))?;
        }
        Ok(pass.run(gradients))
    }
}

/// Remembers the scores of the rows that are not fitted.
#[derive(Serialize, Deserialize)]
pub struct SaveBestScores {
    pub run: RunId,
    /// Whether to remember those of the training rows too.
    pub includes_train: bool,
}

impl Request for SaveBestScores {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let run = shard.run(self.run)?;
        for output in &run.outputs {
            let Output { scores, kept, .. } = &mut *lock(output);
            if self.includes_train && kept.train.is_empty() {
                lock(&run.reservation).grow(8 * scores.train.len(), Purpose::Scores(run.outputs.len()))?;
            }
            for role in Role::ALL.into_iter().filter(|&role| self.includes_train || role != Role::Train) {
                let (kept, scores) = (&mut kept[role], &scores[role]);
                kept.resize(scores.len(), 0.0);
                tasks::update(kept, |row, kept| *kept = scores[row]);
            }
        }
        Ok(())
    }
}

/// Asks for the targets and predictions of rows that are not fitted.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    pub run: RunId,
    pub role: Role,
    /// The predictions on each row.
    pub width: usize,
}

impl Request for Predict {
    type Answer = Predicted;

    fn answer(&self, shard: &LocalShard) -> Result<Predicted> {
        let (run, role, width) = (shard.run(self.run)?, self.role, self.width);
        let (dataset, outputs) = (&run.sets[role].dataset, run.outputs.iter().map(lock).collect::<Vec<_>>());
        let scores: Vec<_> = outputs.iter().map(|output| &output.scores[role]).collect();
        scores.iter().all(|scores| scores.len() == dataset.len()).then_some(()).ok_or_else(out_of_turn)?;
        let mut predictions = vec![0.0; dataset.len() * width];
        tasks::each(predictions.chunks_mut(4096 * width).enumerate(), 8 * dataset.len(), |(index, predictions)| {
            let rows = (4096 * index..).take(predictions.len() / width);
            let own: Vec<f64> = rows.flat_map(|row| scores.iter().map(move |scores| scores[row])).collect();
            run.kind.link((&own, scores.len()), (predictions, width));
        });
        let (target, weight, group) = (dataset.target.clone(), dataset.weight.clone(), dataset.group.clone());
        Ok(Predicted { target, predictions, width, weight, group })
    }
}

/// Adds a value for each bin of some columns to one output's scores of the training rows.
#[derive(Serialize, Deserialize)]
pub struct AddBinEffects<'a> {
    pub run: RunId,
    pub output: usize,
    /// Each with its column.
    pub effects: Cow<'a, [BinEffects]>,
}

impl Request for AddBinEffects<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        const ROWS: usize = 4_096;
        let run = shard.run(self.run)?;
        let (columns, mut output) = (run.columns.get().ok_or_else(out_of_turn)?, lock(&run.outputs[self.output]));
        let operations = output.scores.train.len() * self.effects.len();
        tasks::each(output.scores.train.chunks_mut(ROWS).enumerate(), operations, |(index, scores)| {
            self.effects.iter().for_each(|BinEffects { column, values }| {
                columns.sets.train[*column].add(index * ROWS, values, scores)
            });
        });
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BinEffects {
    pub column: usize,
    pub values: Vec<f64>,
}
