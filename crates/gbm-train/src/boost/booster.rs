//! The boosting loop. Each round fits a tree to the gradients, adds it to the scores, and measures the losses.

use gbm_base::Result;
use gbm_model::model::RoundLosses;
use gbm_shard::Role;

use super::columns::gather_columns;
use super::feature_weights::add_gains;
use super::gam;
use super::round_builder::RoundBuilder;
use super::run::{Ending, Run};
use super::run_rows::RunRows;
use super::scores::Scores;
use super::stopping::EarlyStopping;
use super::trees::Trees;
use crate::input::{BinnedDataset, LossStats};
use crate::plan::BoostParams;
use crate::progress::Reporter;

/// Makes boosting runs on one dataset. `'a` is the lifetime of the job, and `'b` is that of the runs' scores.
pub(crate) struct Booster<'a, 'b> {
    pub dataset: &'b BinnedDataset<'a>,
    pub loss_stats: &'b LossStats,
    pub reporter: &'b Reporter<'a>,
    /// Whether the shard keeps the training rows' scores after the run. It always keeps those of the other rows.
    pub keeps_train_scores: bool,
}

impl<'a, 'b> Booster<'a, 'b> {
    /// Boosts on `rows`. Returns the trees, and a handle to the scores after the last kept round.
    pub fn run(&self, params: &BoostParams, rows: RunRows) -> Result<(Run<'a>, Scores<'b>)> {
        let dataset = self.dataset;
        let mut scores = Scores::start_run(dataset, self.loss_stats, rows, params.sampling.is_some())?;
        let base_scores = scores.initialise()?;
        let train_loss = scores.update_gradients()?;
        let validation_loss = scores.validation_loss(params.metric)?;
        self.save_best(&scores)?;
        let columns = gather_columns(dataset, scores.run, params, rows.text_encodings)?;
        let mut run = Run {
            base_scores,
            encodings: columns.encodings,
            rounds: 0,
            trees: Trees::new(dataset.job.monitor),
            gam_rounds: 0,
            losses: vec![RoundLosses { train_loss: Some(train_loss), validation_loss }],
            found_split: false,
            gains: vec![0.0; dataset.mapper.features.len()],
            leaves: 0,
            ending: Ending::Done,
        };

        let targets = rows.train_counts.target;
        let has_constant_target = targets.min == targets.max && !dataset.job.config.has_offset();
        let has_nothing_to_learn = has_constant_target && self.starts_from_best_constant();
        if !has_nothing_to_learn {
            let gam_rounds = match params.gam_init {
                true => gam::fit(dataset, &params.tree.constraints, &columns.bins, &mut scores, train_loss)?,
                false => Vec::new(),
            };
            run.gam_rounds = gam_rounds.len();
            let builder = RoundBuilder::new(dataset, self.loss_stats, params, &scores, &columns.bins, gam_rounds)?;
            self.boost(params, builder, &mut scores, &mut run)?;
        }

        run.found_split = run.trees.has_split;
        run.trees.truncate(run.rounds * dataset.task.outputs);
        add_gains(&mut run.gains, &run.trees.list);
        run.leaves = run.trees.list.iter().map(|tree| tree.leaves.len()).sum();
        if !run.found_split && self.starts_from_best_constant() {
            run.losses.truncate(1);
        }
        scores.end_boosting(self.keeps_train_scores)?;
        Ok((run, scores))
    }

    /// Adds rounds to `run` until it has the planned number, or until early stopping ends it.
    fn boost(&self, params: &BoostParams, mut builder: RoundBuilder, scores: &mut Scores, run: &mut Run) -> Result<()> {
        let max_rounds = run.gam_rounds + params.rounds;
        let mut stopping = EarlyStopping::new(params, run.losses[0].validation_loss, run.gam_rounds);
        for round in 1..=max_rounds {
            run.trees.extend(builder.add_round(scores, &mut run.encodings)?)?;
            let train_loss = scores.update_gradients()?;
            let validation_loss = scores.validation_loss(params.metric)?;
            run.losses.push(RoundLosses { train_loss: Some(train_loss), validation_loss });
            self.reporter.report_round(train_loss, validation_loss);

            if let Some(stopping) = &mut stopping {
                stopping.record(validation_loss);
            }
            let is_last = round == max_rounds || stopping.as_ref().is_some_and(EarlyStopping::has_stopped);
            let best_round = stopping.as_ref().and_then(|stopping| stopping.best_round);
            let is_best = best_round.map_or(is_last, |best_round| best_round == round);
            // Trees with no split cannot improve on the best constant, so they are not kept.
            if is_best && (run.trees.has_split || !self.starts_from_best_constant()) {
                self.save_best(scores)?;
                run.rounds = round;
            }
            if is_last {
                run.ending = stopping.as_ref().map_or(Ending::Done, EarlyStopping::ending);
                break;
            }
        }
        Ok(())
    }

    /// Has the shard save the present scores as those of the best round.
    fn save_best(&self, scores: &Scores) -> Result<()> {
        // Without validation rows the last round is the best, so the training rows' scores need no copy.
        scores.save_best(self.keeps_train_scores && scores.has(Role::Validation))
    }

    fn starts_from_best_constant(&self) -> bool {
        self.dataset.job.init_model.is_none() && self.dataset.job.config.base_score.is_none()
    }
}
