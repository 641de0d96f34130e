//! Fits some of the rows: one run of boosting, or a search on holdouts and then a refit of what it chose.

use gbm_base::Result;
use gbm_model::model::{ObjectiveKind, Round};
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::requests::validation_sample::ValidationSample;
use gbm_shard::{RowSplit, Selection};

use crate::boost::{Booster, Sets};
use crate::ensemble::Ensemble;
use crate::input::{BinnedDataset, LossStats};
use crate::params::Params;
use crate::plan::{Holdout, Plan};
use crate::progress::Reporter;
use crate::search::Search;
use crate::survival::RiskSetTotals;
use crate::{notes, runner};

pub(crate) struct Fit<'a> {
    pub goal: LossStats,
    pub rows: usize,
    pub notes: Vec<String>,
    pub ensemble: Ensemble<'a>,
    pub report: Report,
}

/// What a model tells of its training.
pub struct Report {
    /// Those of the heaviest member.
    pub params: Params,
    /// The losses after each round of that member's first trial or, with no holdout, of the one run.
    pub history: Vec<Round>,
    pub validation_loss: Option<f64>,
    /// The predictions for held-out rows, where they are in the target's units.
    pub validation: Option<ValidationSample>,
    /// The share of the rows that the trials of a search went without, and its refit had. Zero if there was none.
    pub regained_share: f64,
    /// For Cox's loss, that of the rows that were held out at random.
    pub exposure: Option<RiskSetTotals>,
}

pub(crate) struct Fitter<'a, 'b> {
    pub prepared: &'b BinnedDataset<'a>,
    pub goal: &'b LossStats,
    pub plan: &'b Plan,
    pub rows: &'b Selection,
    pub counts: &'b RowCounts,
    /// Rows to predict at the end.
    pub test: Option<&'b Selection>,
}

impl<'a> BinnedDataset<'a> {
    /// `None` if there is no row to fit.
    pub fn fit(&self, rows: &Selection, test: Option<&Selection>) -> Result<Option<Fit<'a>>> {
        let (counts, mut notes) = (&self.count(rows)?, self.notes.clone());
        if counts.validation_rows == counts.len() {
            return Ok(None);
        }
        let (goal, plan) = (LossStats::new(self, rows, counts)?, &Plan::new(self, rows, counts, &mut notes)?);
        let fitter = Fitter { prepared: self, goal: &goal, plan, rows, counts, test };
        let (ensemble, report) = match &plan.holdouts(self, rows, counts)?[..] {
            [] => fitter.without_holdout()?,
            holdouts => fitter.with_holdouts(holdouts, &mut notes)?,
        };
        notes.extend(notes::on_splits(&ensemble, &report));
        Ok(Some(Fit { goal, rows: counts.len(), notes, ensemble, report }))
    }
}

impl<'a> Fitter<'a, '_> {
    fn without_holdout(&self) -> Result<(Ensemble<'a>, Report)> {
        let params = self.distinct_params()?.remove(0);
        let ensemble = self.on_all_rows(&[(1.0, params.clone(), 0)], false)?;
        let history = ensemble.members[0].1.losses[1..].into();
        Ok((
            ensemble,
            Report { params, history, validation_loss: None, validation: None, regained_share: 0.0, exposure: None },
        ))
    }

    fn with_holdouts(&self, holdouts: &[RowSplit], notes: &mut Vec<String>) -> Result<(Ensemble<'a>, Report)> {
        let all = self.distinct_params()?;
        let planned = all.iter().map(|params| params.rounds * holdouts.len()).sum();
        let reporter = Reporter::new(self.prepared.job.monitor, (!self.plan.stops).then_some(planned), false);
        let mut search = Search::new(self, all, holdouts, &reporter)?;
        let (validation_loss, validation) = search.validate(self)?;
        let needs_baseline = self.goal.objective == ObjectiveKind::Cox && self.plan.holdout != Holdout::Marked;
        let exposure = needs_baseline.then(|| search.exposure()).transpose()?;
        // Cross-validation has no model to carry notes.
        if self.test.is_none() {
            notes.extend(notes::on_search(self, &search, validation_loss, &reporter)?);
        }
        let (params, history) = (search.lead().params.clone(), search.lead().trials[0].0.losses[1..].into());
        let mut report = Report { params, history, validation_loss, validation, regained_share: 0.0, exposure };
        if self.plan.refit {
            let refits = search.refits(self);
            if self.plan.effort.is_some() && self.plan.holdout != Holdout::Marked {
                report.regained_share = search.held_out[0] as f64 / self.counts.len() as f64;
            }
            drop(search);
            report.params = refits[0].1.clone();
            return Ok((self.on_all_rows(&refits, true)?, report));
        }
        let (run, scores) = search.candidates.swap_remove(0).trials.swap_remove(0);
        Ok((Ensemble::new(vec![(1.0, run)], &mut [scores], self)?, report))
    }

    /// Each member has a weight, and the rounds that its smooth start is likely to take.
    fn on_all_rows(&self, members: &[(f64, Params, usize)], refitting: bool) -> Result<Ensemble<'a>> {
        let &Self { prepared, goal, rows, counts, test, .. } = self;
        let planned = members.iter().map(|(_, params, smooth_rounds)| params.rounds + smooth_rounds).sum();
        let reporter = &Reporter::new(prepared.job.monitor, Some(planned), refitting);
        let bags = &self.encode_bags(rows, counts)?;
        let runs = runner::each(members.len(), runner::runs_at_once(counts.len()), |index| {
            let (weight, params, _) = &members[index];
            let booster = Booster { prepared, goal, reporter, keeps_train: true };
            let (run, scores) = booster.run(params, Sets { train: rows, counts, validation: None, test, bags })?;
            Ok(((*weight, run), scores))
        })?;
        let (members, mut scores): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        Ensemble::new(members, &mut scores, self)
    }

    /// The options that the user gave may leave recipes alike. Each that is left gets random draws of its own.
    fn distinct_params(&self) -> Result<Vec<Params>> {
        let mut all: Vec<Params> = Vec::new();
        for recipe in &self.plan.budget.recipes {
            let params = Params::new(self.prepared, self.goal, self.plan, recipe)?;
            if !all.iter().any(|known| Params { rounds: params.rounds, ..known.clone() } == params) {
                all.push(params);
            }
        }
        Ok(all.iter().enumerate().map(|(index, params)| params.redrawn(index << 8)).collect())
    }
}
