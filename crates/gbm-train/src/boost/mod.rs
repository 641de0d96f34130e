//! The boosting loop: fit a tree to the gradients, step its leaves, add it to the scores, and measure the losses.

mod favour;
mod risks;
mod scores;
mod smooth;
mod spread;
mod stopping;
mod totals;
mod training_set;
mod trees;

use gbm_base::Result;
use gbm_model::model::{Encoding, Round};
use gbm_model::options::declared::BASE_SCORE;
use gbm_shard::Role;
pub(crate) use scores::{Scores, Sets};
pub(crate) use spread::{dispersion, mean_hessian, typical_deviation};
use stopping::EarlyStopping;
pub(crate) use training_set::BagEncodings;
use training_set::{TrainingSet, gather_columns};
use trees::Trees;

use crate::input::{BinnedDataset, LossStats};
use crate::params::Params;
use crate::progress::Reporter;

/// The outcome of boosting on one set of rows.
pub struct Run<'a> {
    pub base: Vec<f64>,
    pub encodings: Vec<Encoding>,
    /// The best number of rounds, and their trees.
    pub rounds: usize,
    pub trees: Trees<'a>,
    /// How many of the first rounds that were tried are those of a smooth start.
    pub smooth_rounds: usize,
    /// The losses before the first round and after each one tried.
    pub losses: Vec<Round>,
    /// Whether any tree that was tried has a split, even one that was not kept.
    pub found_split: bool,
    /// What each feature's splits gained, in the trees that were kept.
    pub gains: Vec<f64>,
    pub ending: Ending,
}

impl Run<'_> {
    /// At the best round.
    pub fn validation_loss(&self) -> Option<f64> {
        self.losses[self.rounds].validation_loss
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// It grew the rounds that were planned, or stopped early.
    Done,
    /// It had no validation loss to stop by.
    Undefined,
    /// The limit on rounds came before early stopping.
    CutShort { is_falling_fast: bool },
}

pub(crate) struct Booster<'a, 'b> {
    pub prepared: &'b BinnedDataset<'a>,
    pub goal: &'b LossStats,
    pub reporter: &'b Reporter<'a>,

    /// Whether the training rows' scores are wanted at the end.
    pub keeps_train: bool,
}

impl<'a> Booster<'a, '_> {
    /// Boosts for `params.rounds` rounds, or until the validation loss stops falling.
    fn boost(&self, params: &Params, scores: &mut Scores, mut train: TrainingSet, run: &mut Run) -> Result<()> {
        let rounds = run.smooth_rounds + params.rounds;
        let mut stopping = EarlyStopping::new(params, run.losses[0].validation_loss, run.smooth_rounds);
        for round in 1..=rounds {
            run.trees.extend(train.add_trees(scores)?)?;
            let (train_loss, validation_loss) = (scores.update_gradients()?, scores.validation_loss(params.metric)?);
            run.losses.push(Round { train_loss: Some(train_loss), validation_loss });
            self.reporter.round(train_loss, validation_loss);

            stopping.iter_mut().for_each(|stopping| stopping.watch(validation_loss));
            let ends = round == rounds || stopping.as_ref().is_some_and(EarlyStopping::has_stopped);
            let is_best = stopping.as_ref().and_then(|stopping| stopping.best_round).map_or(ends, |best| best == round);
            // Trees that only shift the best constant are not worth keeping.
            if is_best && (run.trees.has_split || !self.starts_at_best()) {
                scores.keep(self.keeps_train && scores.has(Role::Validation))?;
                run.rounds = round;
            }
            if ends {
                run.ending = stopping.as_ref().map_or(Ending::Done, EarlyStopping::ending);
                break;
            }
        }
        Ok(())
    }

    /// Whether boosting starts from the best constant.
    fn starts_at_best(&self) -> bool {
        self.prepared.job.init.is_none() && !self.prepared.job.settings.has(BASE_SCORE)
    }
}

impl<'a, 'b> Booster<'a, 'b> {
    /// Selects the rows, and boosts on them. The shards keep the scores of the best round.
    pub fn run(&self, params: &Params, sets: Sets) -> Result<(Run<'a>, Scores<'b>)> {
        let (prepared, job) = (self.prepared, &self.prepared.job);
        let mut scores = Scores::new(prepared, self.goal, sets)?;
        let base = scores.start()?;
        let (train_loss, validation_loss) = (scores.update_gradients()?, scores.validation_loss(params.metric)?);
        scores.keep(self.keeps_train && scores.has(Role::Validation))?;
        let (column_bins, encodings) = gather_columns(prepared, params, &scores, sets.bags)?;
        let mut run = Run {
            base,
            encodings,
            rounds: 0,
            trees: Trees::new(job.monitor),
            smooth_rounds: 0,
            losses: vec![Round { train_loss: Some(train_loss), validation_loss }],
            found_split: false,
            gains: vec![0.0; prepared.mapper.features.len()],
            ending: Ending::Done,
        };
        let is_constant = !job.has_offset() && sets.counts.target.low == sets.counts.target.high;
        if !(is_constant && self.starts_at_best()) {
            let smooth = if params.starts_smooth {
                smooth::fit(prepared, &column_bins, &mut scores, train_loss)?
            } else {
                Vec::new()
            };
            run.smooth_rounds = smooth.len();
            let train = TrainingSet::new(self, params, &scores, &column_bins, smooth)?;
            self.boost(params, &mut scores, train, &mut run)?;
        }
        run.found_split = run.trees.has_split;
        run.trees.truncate(run.rounds * prepared.task.outputs);
        favour::add_gains(&mut run.gains, &run.trees.all);
        if !run.found_split && self.starts_at_best() {
            run.losses.truncate(1);
        }
        scores.end_boosting(self.keeps_train)?;
        Ok((run, scores))
    }
}
