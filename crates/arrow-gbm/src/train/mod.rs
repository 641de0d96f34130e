//! From columns and options to a model: checks the request, carves a holdout, boosts, and refits.

mod assemble;
mod boost;
mod config;
mod divide;
mod features;
mod misread;
mod ranks;
mod record;
mod rows;
mod stopping;
mod task;

pub(crate) use divide::folds;

use crate::monitor::proceed;
use crate::options::Settings;
use crate::options::declared::THREADS;
use crate::read::Source;
use crate::sample::Sample;
use crate::{Column, Loss, Model, Monitor, Result, threads};
use boost::{Booster, Run};
use config::{Config, Holdout};
use features::Features;
use rows::Usable;
use task::Task;

/// A request for a model.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub target: &'a Column,
    pub features: &'a [Column],
    pub settings: &'a Settings,
    pub init: Option<&'a Model>,
    pub loss: Option<&'a dyn Loss>,
    pub monitor: &'a dyn Monitor,
}

/// A job whose columns have been read and checked.
pub(crate) struct Prepared<'a> {
    pub job: Job<'a>,
    pub task: Task,
    features: Features<'a>,
    skipped: usize,
    notes: Vec<String>,
}

/// Roughly the most that training holds beside its input: two bins for each cell, and some numbers for each row.
pub(crate) fn working_bytes(rows: usize, features: usize) -> usize {
    let histograms = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(features * 5 / 2 + 80).saturating_add(histograms)
}

impl<'a> Job<'a> {
    /// `None` if no row is usable.
    pub fn train(self) -> Result<Option<Model>> {
        let model = self.on_threads(|| self.prepare()?.map_or(Ok(None), |(prepared, sample)| prepared.fit(sample)))?;
        model.iter().flat_map(Model::notes).for_each(|note| self.monitor.note(note));
        Ok(model)
    }

    /// Runs work on the threads that the options ask for.
    pub fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match self.settings.count(THREADS).filter(|&threads| threads < rayon::current_num_threads()) {
            Some(fewer) => threads::on_fewer(fewer, work),
            // A thread outside the pool would sleep through each parallel step, and be slow to wake.
            None if self.target.len() > 2_048 => rayon::scope(|_| work()),
            None => work(),
        }
    }

    /// Reads the job and its usable rows. `None` if there are none.
    pub fn prepare(self) -> Result<Option<(Prepared<'a>, Sample)>> {
        let objective = task::objective(&self)?;
        let features = Features::new(&self)?;
        let Usable { mut sample, skipped, texts } = rows::read(&self)?;
        config::check(&self, &objective)?;
        if sample.len() == 0 {
            return Ok(None);
        }
        let mut notes = Vec::new();
        let task = Task::new(&self, objective, texts, &mut sample, &mut notes)?;
        Ok(Some((Prepared { job: self, task, features, skipped, notes }, sample)))
    }
}

impl Prepared<'_> {
    fn sources(&self) -> &[Source<'_>] {
        &self.features.sources
    }

    /// Gives a sample its ranks, if it has none.
    pub fn rank(&self, sample: &mut Sample) {
        if sample.ranks.is_none() {
            sample.ranks = Some(self.ranks(sample));
        }
    }

    fn ranks(&self, sample: &Sample) -> Vec<u32> {
        ranks::of(sample, self.sources(), self.task.objective.is_classifier())
    }

    /// Trains on some of the usable rows. `None` if all of them are marked for validation.
    pub fn fit(&self, mut all: Sample) -> Result<Option<Model>> {
        let mut notes = self.notes.clone();
        let marks = rows::marks(&self.job, &all)?;
        let marked = marks.iter().filter(|&&mark| mark).count();
        if marked == all.len() {
            return Ok(None);
        }
        let config = Config::new(self, &all, marked, &mut notes)?;
        let watched = match config.holdout {
            Holdout::None => Vec::new(),
            Holdout::Marked => marks,
            Holdout::Carved(share) => {
                proceed(self.job.monitor)?;
                self.rank(&mut all);
                proceed(self.job.monitor)?;
                divide::holdout(&all, share, config.seed)
            }
        };
        let booster = Booster { prepared: self, config: &config };
        let rows = all.len();
        if watched.is_empty() {
            let run = booster.run(&mut all, None, config.rounds, false)?;
            let record = record::Recorder { prepared: self, config: &config, rows, notes };
            return record.model(run, None, None).map(Some);
        }

        let (mut fitted, mut watch) = (all.subset(|row| !watched[row]), all.subset(|row| watched[row]));
        let all = config.refit.then_some(all);
        let search = booster.run(&mut fitted, Some(&mut watch), config.rounds, false)?;
        let refit = |mut all: Sample| -> Result<Run> {
            let rounds = config.refit_rounds(search.rounds(), fitted.len(), all.len());
            drop(fitted);
            booster.run(&mut all, None, rounds, true)
        };
        let refit = all.map(refit).transpose()?;
        record::Recorder { prepared: self, config: &config, rows, notes }.model(search, Some(&watch), refit).map(Some)
    }
}
