//! Requests that read or change the raw scores of a run, other than by adding a tree.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::Purpose;
use gbm_base::numeric::tasks;
use gbm_base::threads::lock;
use gbm_model::metric::OwnedMetricRows;
use gbm_tree::loss::cox::Cox;
use gbm_tree::loss::gradients::{GradientPass, GradientStats};
use gbm_tree::loss::{Objective, PassScales};
use serde::{Deserialize, Serialize};

use crate::error::out_of_order;
use crate::requests::request::Request;
use crate::state::local_shard::LocalShard;
use crate::state::per_set::Role;
use crate::state::run::{OutputState, RunId};

/// The number of rows in one parallel task.
const CHUNK_ROWS: usize = 4_096;

/// Adds a constant to each output's raw scores, in every set.
#[derive(Serialize, Deserialize)]
pub struct AddBaseScores<'a> {
    pub run: RunId,
    /// The constant for each output.
    pub base_scores: Cow<'a, [f64]>,
}

impl Request for AddBaseScores<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        for (output, &base_score) in shard.run(self.run)?.outputs.iter().zip(&*self.base_scores) {
            let scores = &mut lock(output).scores;
            for role in Role::ALL {
                tasks::update(&mut scores[role], |_, score| *score += base_score);
            }
        }
        Ok(())
    }
}

/// Adds an additive model of some columns to one output's raw scores of the training rows.
#[derive(Serialize, Deserialize)]
pub struct AddBinEffects<'a> {
    pub run: RunId,
    pub output: usize,
    pub effects: Cow<'a, [BinEffects]>,
}

/// One column's term of an additive model.
#[derive(Clone, Serialize, Deserialize)]
pub struct BinEffects {
    pub column: usize,
    /// The amount to add to the rows of each bin.
    pub values: Vec<f64>,
}

impl Request for AddBinEffects<'_> {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let run = shard.run(self.run)?;
        let columns = &run.columns.get().ok_or_else(out_of_order)?.sets.train;
        let scores = &mut lock(&run.outputs[self.output]).scores.train;
        let operations = scores.len() * self.effects.len();
        tasks::for_each(scores.chunks_mut(CHUNK_ROWS).enumerate(), operations, |(chunk, scores)| {
            for BinEffects { column, values } in self.effects.iter() {
                columns[*column].add_bin_values(chunk * CHUNK_ROWS, values, scores);
            }
        });
        Ok(())
    }
}

/// Evaluates the loss on one set of rows. For the training set, it also stores the gradients and hessians.
///
/// The answer has the statistics of the loss, and then those of each output's gradients and hessians.
#[derive(Serialize, Deserialize)]
pub struct EvaluateLoss<'a> {
    pub run: RunId,
    pub role: Role,
    /// The scales at which values are rounded to integers. Only the outputs that have scales get gradients.
    pub rounding: Cow<'a, PassScales>,
    /// The cumulative hazard of each cell for the Cox loss. It is empty for other losses.
    pub hazards: Cow<'a, [f64]>,
}

impl Request for EvaluateLoss<'_> {
    type Answer = Vec<GradientStats>;

    fn answer(&self, shard: &LocalShard) -> Result<Self::Answer> {
        let run = shard.run(self.run)?;
        let set = &run.sets[self.role];
        let mut outputs: Vec<_> = run.outputs.iter().map(lock).collect();
        let (scores, gradients): (Vec<_>, Vec<_>) = outputs
            .iter_mut()
            .map(|guard| &mut **guard)
            .map(|output| (&output.scores[self.role][..], &mut output.gradients))
            .unzip();
        set.prepare_objective(&scores);
        let set_objective = set.objective();
        let cox = Cox { cells: &set.cox_cells, hazards: &self.hazards };
        let objective: &dyn Objective = if self.hazards.is_empty() { &**set_objective } else { &cox };
        let pass = GradientPass { objective, metadata: &set.metadata, scores: &scores, rounding: &self.rounding };
        let added_bytes = pass.added_bytes(&gradients);
        if added_bytes > 0 {
            lock(&run.reservation).grow(added_bytes, Purpose::Scores(scores.len()))?;
        }
        Ok(pass.run(gradients))
    }
}

/// Saves the current raw scores of the validation and test rows as those of the best round.
#[derive(Serialize, Deserialize)]
pub struct SaveBestScores {
    pub run: RunId,
    /// Whether to save those of the training rows too.
    pub includes_train: bool,
}

impl Request for SaveBestScores {
    type Answer = ();

    fn answer(&self, shard: &LocalShard) -> Result<()> {
        let run = shard.run(self.run)?;
        for output in &run.outputs {
            let OutputState { scores, best_scores, .. } = &mut *lock(output);
            // The run reserved memory for the other sets' best scores when it started.
            if self.includes_train && best_scores.train.is_empty() {
                lock(&run.reservation).grow(size_of_val(&scores.train[..]), Purpose::Scores(run.outputs.len()))?;
            }
            for role in Role::ALL.into_iter().filter(|&role| self.includes_train || role != Role::Train) {
                let (scores, best_scores) = (&scores[role], &mut best_scores[role]);
                best_scores.resize(scores.len(), 0.0);
                tasks::update(best_scores, |row, best_score| *best_score = scores[row]);
            }
        }
        Ok(())
    }
}

/// Asks for the targets of the validation or test rows, and the predictions at their current raw scores.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    pub run: RunId,
    pub role: Role,
    /// The number of predictions for each row, such as one for each label.
    pub predictions_per_row: usize,
}

impl Request for Predict {
    type Answer = OwnedMetricRows;

    fn answer(&self, shard: &LocalShard) -> Result<OwnedMetricRows> {
        const OPERATIONS_PER_ROW: usize = 8;
        let (run, predictions_per_row) = (shard.run(self.run)?, self.predictions_per_row);
        let metadata = &run.sets[self.role].metadata;
        let outputs: Vec<_> = run.outputs.iter().map(lock).collect();
        let scores_by_output: Vec<_> = outputs.iter().map(|output| &output.scores[self.role]).collect();
        if scores_by_output.iter().any(|scores| scores.len() != metadata.len()) {
            return Err(out_of_order());
        }
        let mut predictions = vec![0.0; metadata.len() * predictions_per_row];
        let chunks = predictions.chunks_mut(CHUNK_ROWS * predictions_per_row).enumerate();
        tasks::for_each(chunks, OPERATIONS_PER_ROW * metadata.len(), |(chunk, predictions)| {
            let rows = (CHUNK_ROWS * chunk..).take(predictions.len() / predictions_per_row);
            let row_major: Vec<f64> =
                rows.flat_map(|row| scores_by_output.iter().map(move |scores| scores[row])).collect();
            run.objective_kind
                .apply_inverse_link((&row_major, scores_by_output.len()), (predictions, predictions_per_row));
        });
        let (target, weight, group) = (metadata.target.clone(), metadata.weight.clone(), metadata.group.clone());
        Ok(OwnedMetricRows { target, predictions, predictions_per_row, weight, group })
    }
}
