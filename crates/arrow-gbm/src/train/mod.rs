//! From a shard of rows and some options to a model.
//!
//! [`input`] checks a job and has its rows binned, [`params`] resolves its options, [`holdout`] chooses the validation
//! rows, [`boost`] grows the trees, and [`finish`] makes a model of them. [`cross_validation`] does so for each fold.

mod boost;
mod cross_validation;
mod finish;
mod fit;
mod holdout;
mod input;
mod params;

pub(crate) use cross_validation::Score;
pub(crate) use input::Job;
use input::Prepared;

use crate::shard::Shard;
use crate::shard::selection::Selection;
use crate::{Model, Result};

/// Roughly the most that training holds beside its input: two bins for each cell, and some numbers for each row.
pub(crate) fn working_bytes(rows: usize, features: usize) -> usize {
    let histograms = features * 6_144 * (rows / 20).clamp(2, 64);
    rows.saturating_mul(features * 5 / 2 + 80).saturating_add(histograms)
}

impl Job<'_> {
    /// `None` if no row is usable, or all are marked for validation.
    pub fn train(self, shard: &impl Shard) -> Result<Option<Model>> {
        let Some(prepared) = Prepared::new(self, shard, false)? else { return Ok(None) };
        let model = prepared.fit(&Selection::default(), None)?.map(|fit| fit.model(&prepared)).transpose()?;
        model.iter().flat_map(Model::notes).for_each(|note| self.monitor.note(note));
        Ok(model)
    }
}
