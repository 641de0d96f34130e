//! Runs a search's trials: a boosting run for each candidate on each validation fold.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::RowSplit;
use gbm_shard::requests::counts::RowCounts;

use super::candidates::{Candidate, Search, Trial};
use super::selection::{drop_useless_candidates, weight_candidates};
use crate::boost::{RunRows, TextEncodings};
use crate::context::FitContext;
use crate::parallel;
use crate::plan::BoostParams;
use crate::progress::Reporter;
use crate::text_features::encode_text_features;
use crate::validation::validation_splits;

/// The validation folds of a fit, on which candidates can be tried.
pub(crate) struct Folds<'a, 'b> {
    pub context: FitContext<'a, 'b>,
    reporter: &'b Reporter<'a>,
    folds: Vec<Fold>,
}

struct Fold {
    split: RowSplit,
    train_counts: RowCounts,
    validation_rows: usize,
    text_encodings: Vec<TextEncodings>,
}

impl<'a, 'b> Folds<'a, 'b> {
    /// Divides the rows as the plan says, and fits the text features of each fold.
    pub fn prepare(context: FitContext<'a, 'b>, reporter: &'b Reporter<'a>) -> Result<Self> {
        let FitContext { dataset, rows, counts, plan, .. } = context;
        let splits = validation_splits(dataset, rows, counts, plan.holdout, plan.n_folds)?;
        let folds = parallel::map(splits.len(), parallel::concurrent_runs(plan.rows), |index| {
            let split = splits[index].clone();
            let train_counts = dataset.count(&split.train)?;
            let validation_rows = dataset.observations(&dataset.count(&split.held_out)?);
            let text_encodings = encode_text_features(&context, &split.train, &train_counts)?;
            Ok(Fold { split, train_counts, validation_rows, text_encodings })
        })?;
        Ok(Self { context, reporter, folds })
    }

    /// Returns the rows of a trial on each fold.
    pub fn trial_rows(&self) -> impl Iterator<Item = RunRows<'_>> {
        // Without a refit, a trial becomes the final model, so it must predict the test rows.
        let test = self.context.test_rows.filter(|_| !self.context.plan.refit);
        self.folds.iter().map(move |Fold { split, train_counts, text_encodings, .. }| RunRows {
            train: &split.train,
            train_counts,
            validation: Some(&split.held_out),
            test,
            text_encodings,
        })
    }

    /// Returns a search that has no candidates yet.
    pub fn start_search(&self) -> Search<'a, 'b> {
        let train_rows = |fold: &Fold| self.context.dataset.observations(&fold.train_counts);
        Search {
            candidates: Vec::new(),
            inverse_temperature: 1.0,
            other_members: Vec::new(),
            found_split: false,
            validation_rows: self.folds.iter().map(|fold| fold.validation_rows).collect(),
            mean_train_rows: self.folds.iter().map(train_rows).sum::<usize>() as f64 / self.folds.len() as f64,
        }
    }

    /// Adds `candidates` to a search, and tries them on the screening folds.
    pub fn screen(&self, search: &mut Search<'a, 'b>, candidates: impl IntoIterator<Item = BoostParams>) -> Result<()> {
        let to_candidate = |params| Candidate { params, trials: Vec::new(), weight: 0.0 };
        search.candidates.extend(candidates.into_iter().map(to_candidate));
        self.run_trials(search, self.context.plan.n_screening_folds)
    }

    /// Tries the useful candidates on the remaining folds, and keeps those that earn a weight in the ensemble.
    pub fn finish_search(&self, search: &mut Search<'a, 'b>) -> Result<()> {
        if self.folds.len() > self.context.plan.n_screening_folds {
            drop_useless_candidates(search, &self.context)?;
            self.run_trials(search, self.folds.len())?;
        }
        weight_candidates(search, &self.context)
    }

    /// Tries an ensemble whose settings and weights are chosen already.
    pub fn try_ensemble(&self, members: impl Iterator<Item = (BoostParams, f64)>) -> Result<Search<'a, 'b>> {
        let mut search = self.start_search();
        search.candidates.extend(members.map(|(params, weight)| Candidate { params, trials: Vec::new(), weight }));
        self.run_trials(&mut search, self.folds.len())?;
        Ok(search)
    }

    /// Runs the trials that the candidates lack on the first `n_folds` folds.
    fn run_trials(&self, search: &mut Search<'a, 'b>, n_folds: usize) -> Result<()> {
        let (context, plan) = (&self.context, self.context.plan);
        // Without a refit, a trial becomes the final model. Cox's baseline and a hybrid's training loss then need it.
        let is_cox = context.loss_stats.objective == ObjectiveKind::Cox;
        let needs_train_scores = !plan.refit && (is_cox || context.dataset.job.config.hybrid);
        let booster = context.booster(self.reporter, plan.matches_total || needs_train_scores);
        let trial_rows: Vec<RunRows> = self.trial_rows().collect();

        let missing_folds = |(index, candidate): (usize, &Candidate)| {
            (candidate.trials.len()..n_folds.min(self.folds.len())).map(move |fold| (index, fold))
        };
        let missing: Vec<(usize, usize)> = search.candidates.iter().enumerate().flat_map(missing_folds).collect();
        let candidates = &search.candidates;
        let trials = parallel::map(missing.len(), parallel::concurrent_runs(plan.rows), |index| {
            let (candidate, fold) = missing[index];
            let params = candidates[candidate].params.with_seed_variant(fold);
            let (mut run, scores) = booster.run(&params, trial_rows[fold])?;
            if plan.refit {
                run.trees.clear();
            }
            Ok(Trial { run, scores })
        })?;
        for ((candidate, _), trial) in missing.into_iter().zip(trials) {
            search.found_split |= trial.run.found_split;
            search.candidates[candidate].trials.push(trial);
        }
        Ok(())
    }
}
