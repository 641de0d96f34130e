//! From columns and options to a model.
//!
//! [`input`] reads and checks a job, [`params`] resolves its options, [`holdout`] chooses the validation rows,
//! [`boost`] grows the trees, and [`finish`] makes a model of them.

mod boost;
mod finish;
mod holdout;
mod input;
mod params;

use boost::Booster;
use finish::Finisher;
pub(crate) use holdout::{folds, rank};
pub(crate) use input::{Job, Prepared};
use params::{Holdout, Params};

use crate::data::Dataset;
use crate::monitor::proceed;
use crate::{Model, Result};

/// Roughly the most that training holds beside its input: two bins for each cell, and some numbers for each row.
pub(crate) fn working_bytes(rows: usize, features: usize) -> usize {
    let histograms = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(features * 5 / 2 + 80).saturating_add(histograms)
}

impl Job<'_> {
    /// `None` if no row is usable.
    pub fn train(self) -> Result<Option<Model>> {
        let model = self.on_threads(|| self.prepare()?.map_or(Ok(None), |(prepared, all)| prepared.fit(all)))?;
        model.iter().flat_map(Model::notes).for_each(|note| self.monitor.note(note));
        Ok(model)
    }
}

impl Prepared<'_> {
    /// Trains on some of the usable rows. `None` if all of them are marked for validation.
    pub fn fit(&self, mut all: Dataset) -> Result<Option<Model>> {
        let mut notes = self.notes.clone();
        let marks = input::marks(&self.job, &all)?;
        let marked = marks.iter().filter(|&&mark| mark).count();
        if marked == all.len() {
            return Ok(None);
        }
        let params = &Params::new(self, &all, marked, &mut notes)?;
        let booster = Booster { prepared: self, params };
        let finisher = Finisher { prepared: self, params, rows: all.len(), notes };
        let is_held_out = match params.holdout {
            Holdout::None => {
                let run = booster.run(&mut all, None, params.rounds, false)?;
                return finisher.model(run, None, None).map(Some);
            }
            Holdout::Marked => marks,
            Holdout::Carved(share) => {
                proceed(self.job.monitor)?;
                rank(self, &mut all);
                proceed(self.job.monitor)?;
                holdout::carve(&all, share, params.seed)
            }
        };

        let (mut train, mut validation) = (all.subset(|row| !is_held_out[row]), all.subset(|row| is_held_out[row]));
        let all = params.refit.then_some(all);
        let search = booster.run(&mut train, Some(&mut validation), params.rounds, false)?;
        let refit = all.map(|mut all| {
            let rounds = params.refit_rounds(search.rounds(), train.len(), all.len());
            drop(train);
            booster.run(&mut all, None, rounds, true)
        });
        finisher.model(search, Some(&validation), refit.transpose()?).map(Some)
    }
}
