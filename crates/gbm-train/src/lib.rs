//! From a shard of rows and some options to a model.
//!
//! [`input`] checks a job and has its rows binned. To [`fit`] them, a [`plan`] says what to hold out and, by its
//! [`effort`], each [`recipe`] to try. A [`search`] resolves their [`params`], has [`boost`] grow their trees, and weighs
//! them into an [`ensemble`], of which [`finish`] makes a model. [`cross_validation`] fits all but each fold.
//! [`bags`] makes numbers of free text and tags for each set of rows, and [`intervals`] learns from the held-out errors.

mod bags;
mod boost;
mod cross_validation;
mod effort;
mod ensemble;
mod finish;
mod fit;
mod holdout;
mod input;
mod intervals;
mod notes;
mod params;
mod plan;
mod progress;
mod recipe;
mod runner;
mod search;
mod survival;

pub use cross_validation::Score;
use gbm_base::{Result, threads};
use gbm_model::Model;
use gbm_model::options::declared::THREADS;
use gbm_shard::{Selection, Shard};
use input::BinnedDataset;
pub use input::{Job, misread};

/// Roughly the most that training holds beside its input: two bins for each cell, and some numbers for each row.
pub fn working_bytes(rows: usize, features: usize) -> usize {
    let histograms = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(features * 5 / 2 + 80).saturating_add(histograms)
}

impl Job<'_> {
    /// `None` if no row is usable, or all are marked for validation.
    pub fn train(self, shard: &dyn Shard) -> Result<Option<Model>> {
        let Some(prepared) = BinnedDataset::new(self, shard, false)? else { return Ok(None) };
        let finish = || {
            let Some(mut fit) = prepared.fit(&Selection::default(), None)? else { return Ok(None) };
            fit.notes.extend(notes::on_table(&prepared, fit.rows)?);
            let model = fit.model(&prepared)?;
            model.notes().for_each(|note| self.monitor.note(note));
            Ok(Some(model))
        };
        // Scans are awaited outside the pool, and so are other processes.
        if shard.scans_input() && !shard.is_remote() {
            threads::within(self.settings.count(THREADS), finish)
        } else {
            finish()
        }
    }
}
