//! The boosting loop: fit a tree to the gradients, step its leaves, add it to the scores, and measure the losses.

mod scores;
mod stopping;
mod totals;
mod training_set;
mod trees;

use scores::Scores;
pub(super) use scores::{Sets, typical_deviation};
use stopping::EarlyStopping;
use training_set::{TrainingSet, gather_columns};
use trees::Trees;

use super::input::{Goal, Prepared};
use super::params::Params;
use crate::metric::Predicted;
use crate::model::{Encoding, Round};
use crate::options::declared::BASE_SCORE;
use crate::shard::Shard;
use crate::shard::run::Role;
use crate::{Progress, Result};

/// The outcome of boosting on one set of rows.
pub(super) struct Run<'a> {
    pub base: Vec<f64>,
    pub encodings: Vec<Encoding>,
    /// The best number of rounds, and their trees.
    pub rounds: usize,
    pub trees: Trees<'a>,
    /// The losses before the first round and after each one tried.
    pub losses: Vec<Round>,
    pub notes: Vec<String>,
    /// What those trees predict for the validation rows, where that is in the target's units, and for the test rows.
    pub validation: Option<Predicted>,
    pub test: Option<Predicted>,
}

pub(super) struct Booster<'a, 'b, S> {
    pub prepared: &'b Prepared<'a, S>,
    pub goal: &'b Goal,
    pub params: &'b Params,
}

impl<'a, S: Shard> Booster<'a, '_, S> {
    /// Boosts for `rounds` rounds, or until the validation loss stops falling.
    fn boost(
        &self,
        scores: &mut Scores<S>,
        mut train: TrainingSet,
        rounds: usize,
        refitting: bool,
        run: &mut Run,
    ) -> Result<()> {
        let start = run.losses[0].validation_loss;
        let mut stopping = EarlyStopping::new(self.params, start).filter(|_| scores.has(Role::Validation));
        for round in 1..=rounds {
            run.trees.extend(train.add_trees(self, scores, round)?)?;
            let (train_loss, validation_loss) =
                (scores.update_gradients()?, scores.validation_loss(self.params.metric)?);
            run.losses.push(Round { train_loss: Some(train_loss), validation_loss });
            let planned = stopping.is_none().then_some(rounds);
            self.prepared.job.monitor.progress(&Progress {
                round,
                rounds: planned,
                train_loss,
                validation_loss,
                refitting,
            });

            let ends =
                stopping.as_mut().is_some_and(|stopping| stopping.ends(round, validation_loss)) || round == rounds;
            let is_best = stopping.as_ref().and_then(|stopping| stopping.best_round).map_or(ends, |best| best == round);
            // Trees that only shift the best constant are not worth keeping.
            if is_best && (run.trees.has_split || !self.starts_at_best()) {
                scores.keep()?;
                run.rounds = round;
            }
            if ends {
                run.notes.extend(stopping.and_then(|stopping| stopping.note(rounds, round)));
                break;
            }
        }
        Ok(())
    }

    /// Selects the rows, and boosts on them.
    pub fn run(&self, sets: Sets, rounds: usize, refitting: bool) -> Result<Run<'a>> {
        let (prepared, job) = (self.prepared, &self.prepared.job);
        let mut scores = Scores::new(prepared, self.goal, sets)?;
        let base = scores.start()?;
        let losses = vec![Round {
            train_loss: Some(scores.update_gradients()?),
            validation_loss: scores.validation_loss(self.params.metric)?,
        }];
        let (column_bins, encodings) = gather_columns(self, &scores)?;
        let train = TrainingSet::new(self, &scores, &column_bins)?;
        let (trees, notes) = (Trees::new(job.monitor), Vec::new());
        let mut run = Run { base, encodings, rounds: 0, trees, losses, notes, validation: None, test: None };

        let is_constant = !job.has_offset() && sets.counts.target.low == sets.counts.target.high;
        scores.keep()?;
        self.boost(
            &mut scores,
            train,
            if self.starts_at_best() && is_constant { 0 } else { rounds },
            refitting,
            &mut run,
        )?;
        run.trees.truncate(run.rounds * prepared.task.outputs);
        if rounds > 0 && !run.trees.has_split {
            run.notes.push("No split was possible, so no feature changes the prediction.".into());
            run.losses.truncate(if self.starts_at_best() { 1 } else { usize::MAX });
        }
        if self.goal.objective.predicts_the_target() {
            run.validation = scores.kept_predictions(Role::Validation)?;
        }
        Ok(Run { test: scores.kept_predictions(Role::Test)?, ..run })
    }

    /// Whether boosting starts from the best constant.
    fn starts_at_best(&self) -> bool {
        self.prepared.job.init.is_none() && !self.prepared.job.settings.has(BASE_SCORE)
    }
}
