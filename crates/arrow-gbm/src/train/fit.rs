//! Fits some of the rows: one run of boosting, or one that stops early on a holdout and then a refit.

use super::boost::{Booster, Run, Sets};
use super::holdout;
use super::input::{Goal, Prepared};
use super::params::{Holdout, Params};
use crate::Result;
use crate::shard::Shard;
use crate::shard::selection::{Division, Selection};

pub(super) struct Fit<'a> {
    pub goal: Goal,
    pub params: Params,
    pub rows: usize,
    pub notes: Vec<String>,
    pub first: Run<'a>,
    pub refit: Option<Run<'a>>,
}

impl<'a, S: Shard> Prepared<'a, S> {
    /// The last run also predicts the `test` rows. `None` if there is no row to fit.
    pub fn fit(&self, rows: &Selection, test: Option<&Selection>) -> Result<Option<Fit<'a>>> {
        let (all, mut notes) = (self.count(rows)?, self.notes.clone());
        if all.marked == all.len() {
            return Ok(None);
        }
        let goal = Goal::new(self, rows, &all)?;
        let params = Params::new(self, &goal, rows, &all, &mut notes)?;
        let booster = Booster { prepared: self, goal: &goal, params: &params };
        let on_all = |rounds, refitting| {
            booster.run(Sets { train: rows, counts: &all, validation: None, test }, rounds, refitting)
        };

        let held_out = match params.holdout {
            Holdout::None => None,
            Holdout::Marked => Some(rows.split(&Division::Marks, 1)),
            Holdout::Carved(share) => Some(holdout::carve(self, rows, &all, share, params.seed)?),
        };
        let (first, refit) = match &held_out {
            None => (on_all(params.rounds, false)?, None),
            Some([validation, train]) => {
                let (counts, test) = (&self.count(train)?, test.filter(|_| !params.refit));
                let mut search =
                    booster.run(Sets { train, counts, validation: Some(validation), test }, params.rounds, false)?;
                let rounds = params.refit_rounds(search.rounds, counts.len(), all.len());
                let refit = params.refit.then(|| {
                    search.trees.clear();
                    on_all(rounds, true)
                });
                (search, refit.transpose()?)
            }
        };
        Ok(Some(Fit { goal, params, rows: all.len(), notes, first, refit }))
    }
}
