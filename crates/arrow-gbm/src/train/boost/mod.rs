//! The boosting loop: fit a tree to the gradients, step its leaves, add it to the scores, and measure the losses.

mod scores;
mod stopping;
mod training_set;
mod validation_set;

use scores::Scores;
use stopping::EarlyStopping;
use training_set::TrainingSet;
use validation_set::ValidationSet;

use super::holdout::{rank, ranks};
use super::input::{Prepared, misread};
use super::params::Params;
use crate::binning::{BinMapper, BinnedColumn, Binning, FOLDS, RowMajorBins};
use crate::data::{Categories, Dataset};
use crate::model::{ObjectiveKind, Round, Tree};
use crate::monitor::proceed;
use crate::numeric::math::mix;
use crate::options::declared::BASE_SCORE;
use crate::{Progress, Result};

/// The outcome of boosting on one set of rows.
#[derive(Default)]
pub(super) struct Run {
    pub mapper: BinMapper,
    pub base: Vec<f64>,
    /// Up to the best round.
    pub trees: Vec<Tree>,
    /// The losses before the first round and after each one tried.
    pub losses: Vec<Round>,
    pub notes: Vec<String>,
}

impl Run {
    pub fn rounds(&self) -> usize {
        self.trees.len() / self.base.len()
    }
}

pub(super) struct Booster<'a> {
    pub prepared: &'a Prepared<'a>,
    pub params: &'a Params,
}

impl Booster<'_> {
    /// Boosts for `rounds` rounds, or until the validation loss stops falling.
    fn boost(
        &self,
        mut train: TrainingSet,
        mut validation: Option<ValidationSet>,
        rounds: usize,
        refitting: bool,
        run: &mut Run,
    ) -> Result<()> {
        let (monitor, outputs) = (self.prepared.job.monitor, self.prepared.task.outputs);
        let start = run.losses[0].validation_loss;
        let mut stopping = validation.as_ref().and_then(|_| EarlyStopping::new(self.params, start));
        for round in 1..=rounds {
            for output in 0..outputs {
                proceed(monitor)?;
                let (tree, splits) = train.fit_tree(round, output, monitor)?;
                train.add_tree(&tree, output);
                validation.iter_mut().for_each(|validation| validation.add_tree(&tree, &splits, output));
                run.trees.push(tree);
            }
            let train_loss = train.update_gradients()?;
            let validation_loss = validation.as_mut().map_or(Ok(None), ValidationSet::loss)?;
            run.losses.push(Round { train_loss: Some(train_loss), validation_loss });
            let rounds = stopping.is_none().then_some(rounds);
            monitor.progress(&Progress { round, rounds, train_loss, validation_loss, refitting });
            if stopping.as_mut().is_some_and(|stopping| stopping.ends(round, validation_loss)) {
                break;
            }
        }
        if let Some(stopping) = stopping.filter(|_| rounds > 0) {
            run.notes.extend(stopping.note(rounds, run.losses.len() - 1));
            run.trees.truncate(stopping.best_round.unwrap_or(rounds) * outputs);
        }
        Ok(())
    }

    /// Bins the rows, and boosts on them.
    pub fn run(
        &self,
        train: &mut Dataset,
        mut validation: Option<&mut Dataset>,
        rounds: usize,
        refitting: bool,
    ) -> Result<Run> {
        let (prepared, params, job) = (self.prepared, self.params, &self.prepared.job);
        let is_ranking = prepared.task.objective == ObjectiveKind::LambdaRank;
        if params.row_sample < 1.0 || is_ranking {
            rank(prepared, train);
        }
        validation.iter_mut().filter(|_| is_ranking).for_each(|validation| rank(prepared, validation));
        proceed(job.monitor)?;
        let mut scores = Scores::new(prepared, train, None)?;
        let train_loss = Some(scores.start_gradients(false)?);
        let (mapper, table) = self.bin(&scores)?;
        let mut run = Run { base: scores.base.clone(), notes: self.check_categories(&mapper)?, ..Run::default() };
        if table.is_empty() {
            // With no column there is no histogram to give the sums of the one leaf.
            scores.start_gradients(true)?;
        }
        let matrices = RowMajorBins::all(&table, train.len());
        proceed(job.monitor)?;
        let training = TrainingSet::new(params, scores, &mapper, &table, &matrices);
        let validation = validation.map(|rows| ValidationSet::new(prepared, params.metric, rows, &mapper, &run.base));
        let mut validation = validation.transpose()?;
        let validation_loss = validation.as_mut().map_or(Ok(None), ValidationSet::loss)?;
        run.losses.push(Round { train_loss, validation_loss });

        let starts_at_best = job.init.is_none() && !job.settings.has(BASE_SCORE);
        let is_constant = train.offset.is_none() && train.target.iter().all(|&y| y == train.target[0]);
        self.boost(training, validation, if starts_at_best && is_constant { 0 } else { rounds }, refitting, &mut run)?;
        if rounds > 0 && run.trees.iter().all(|tree| tree.splits.is_empty()) {
            run.notes.push("No split was possible, so no feature changes the prediction.".into());
            if starts_at_best {
                run.trees.clear();
                run.losses.truncate(1);
            }
        }
        Ok(Run { mapper, ..run })
    }

    fn bin(&self, Scores { dataset, gradients, .. }: &Scores) -> Result<(BinMapper, Vec<BinnedColumn>)> {
        let (Prepared { job, features, .. }, max_bins) = (self.prepared, self.params.max_bins);
        let binning =
            Binning { dataset, categorical: &features.categorical, max_bins, gradients, monitor: job.monitor };
        binning.run(self.prepared.sources(), || self.encoding_folds(dataset))
    }

    fn encoding_folds(&self, dataset: &Dataset) -> Vec<u8> {
        let ranks = match dataset.group.as_ref().or(dataset.ranks.as_ref()) {
            Some(known) => known,
            None => &ranks(self.prepared, dataset),
        };
        let seed = mix(!self.params.seed);
        ranks.iter().map(|&rank| (mix(seed.wrapping_add(rank.into())) % FOLDS as u64) as u8).collect()
    }

    /// Refuses text that was meant as numbers or dates, and returns the notes on the categorical features.
    fn check_categories(&self, mapper: &BinMapper) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (feature, &declared) in mapper.features.iter().zip(&self.prepared.features.declared) {
            let (name, count) = (&feature.name, feature.categories.as_ref().map_or(0, Categories::len));
            if let (Some(Categories::Text(values)), false) = (&feature.categories, declared) {
                notes.extend(misread::respelt(name, values));
                notes.extend(misread::check("feature", name, values, "name it in the option 'categorical'")?);
            }
            if count > self.params.max_bins {
                notes.push(format!(
                    "Feature '{name}' has more categories than max_bins, so rare ones were pooled, \
                     and are told apart only by their counts and their targets."
                ));
            }
        }
        Ok(notes)
    }
}
