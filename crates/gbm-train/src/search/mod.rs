//! Tries each recipe on the same holdouts, and finds the weights and rounds that are best there.

mod weights;

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::{LEARNING_RATE, N_TREES};
use gbm_shard::requests::counts::RowCounts;
use gbm_shard::requests::validation_sample::ValidationSample;
use gbm_shard::{Role, RowSplit};

use crate::boost::{Booster, Ending, Run, Scores, Sets};
use crate::fit::Fitter;
use crate::params::{BLIND_ROUNDS, Params};
use crate::progress::Reporter;
use crate::survival::RiskSetTotals;
use crate::{intervals, runner};

/// A recipe, and what came of it on each holdout.
pub(crate) struct Candidate<'a, 'b> {
    pub params: Params,
    pub trials: Vec<(Run<'a>, Scores<'b>)>,
    pub weight: f64,
}

pub struct Search<'a, 'b> {
    /// Once they are weighed, those that have a weight, with the heaviest first.
    pub candidates: Vec<Candidate<'a, 'b>>,
    /// The factor on the sum of their trees.
    pub sharpness: f64,
    /// Whether any trial found a split.
    pub found_split: bool,
    /// For each holdout, its rows.
    pub held_out: Vec<usize>,
}

impl<'a, 'b> Search<'a, 'b> {
    /// `reporter` hears of every round. Without a refit, each trial also scores the fitter's test rows.
    pub fn new(
        fitter: &Fitter<'a, 'b>,
        params: Vec<Params>,
        holdouts: &[RowSplit],
        reporter: &'b Reporter<'a>,
    ) -> Result<Self> {
        let counts =
            holdouts.iter().map(|holdout| fitter.prepared.count(&holdout.train)).collect::<Result<Vec<_>>>()?;
        let held_out = counts.iter().map(|train| fitter.counts.len() - train.len()).collect();
        let candidate = |params| Candidate { params, trials: Vec::new(), weight: 0.0 };
        let candidates = params.into_iter().map(candidate).collect();
        let mut search = Self { candidates, sharpness: 1.0, found_split: false, held_out };

        // Recipes that add nothing on the first holdouts are tried on no others.
        let first = fitter.plan.budget.open_folds.min(holdouts.len());
        search.try_on(fitter, &holdouts[..first], &counts[..first], reporter)?;
        if holdouts.len() > first {
            search.drop_useless(fitter)?;
            search.try_on(fitter, &holdouts[first..], &counts[first..], reporter)?;
        }
        search.weigh(fitter)?;
        Ok(search)
    }

    fn try_on(
        &mut self,
        fitter @ &Fitter { prepared, goal, plan, test, .. }: &Fitter<'a, 'b>,
        holdouts: &[RowSplit],
        counts: &[RowCounts],
        reporter: &'b Reporter<'a>,
    ) -> Result<()> {
        let (candidates, keeps_train) =
            (&self.candidates, plan.matches_total || (goal.objective == ObjectiveKind::Cox && !plan.refit));
        let at_once = runner::runs_at_once(plan.rows);
        let bags =
            runner::each(holdouts.len(), at_once, |fold| fitter.encode_bags(&holdouts[fold].train, &counts[fold]))?;
        let trials = runner::each(candidates.len() * holdouts.len(), at_once, |index| {
            let (candidate, fold) = (&candidates[index / holdouts.len()], index % holdouts.len());
            let (RowSplit { held_out: validation, train }, test) = (&holdouts[fold], test.filter(|_| !plan.refit));
            let sets = Sets { train, counts: &counts[fold], validation: Some(validation), test, bags: &bags[fold] };
            let params = candidate.params.redrawn(candidate.trials.len() + fold);
            let (mut run, scores) = Booster { prepared, goal, reporter, keeps_train }.run(&params, sets)?;
            if plan.refit {
                run.trees.clear();
            }
            Ok((run, scores))
        })?;
        for (index, trial) in trials.into_iter().enumerate() {
            self.found_split |= trial.0.found_split;
            self.candidates[index / holdouts.len()].trials.push(trial);
        }
        Ok(())
    }

    pub fn lead(&self) -> &Candidate<'a, 'b> {
        &self.candidates[0]
    }

    /// The weighted mean's loss on the holdouts and, where it is to have intervals, a sample of its predictions.
    pub fn validate(&mut self, fitter: &Fitter) -> Result<(Option<f64>, Option<ValidationSample>)> {
        let weights: Vec<f64> = self.candidates.iter().map(|own| own.weight * self.sharpness).collect();
        let loss = self.loss(&weights, fitter.plan.matches_total)?;
        if !fitter.goal.objective.predicts_the_target() || fitter.test.is_some() {
            return Ok((loss, None));
        }
        let runs = self.lead().trials.iter().map(|(_, scores)| scores.run);
        Ok((loss, intervals::sample(fitter.prepared, runs, self.held_out.iter().sum())?))
    }

    /// That of the held-out rows, once they have been [validated](Self::validate).
    pub fn exposure(&mut self) -> Result<RiskSetTotals> {
        let mut exposure = RiskSetTotals::default();
        let mut trials = self.candidates[0].trials.iter_mut();
        trials.try_for_each(|(_, scores)| scores.add_exposure(Role::Validation, &mut exposure)).and(Ok(exposure))
    }

    /// What each feature gained. A refit starts from these, or it might miss a feature that the trials were lucky to find.
    fn mean_gains(&self) -> Vec<f64> {
        let mut gains = vec![0.0; self.lead().trials[0].0.gains.len()];
        for Candidate { trials, weight, .. } in &self.candidates {
            for (run, _) in trials {
                gains.iter_mut().zip(&run.gains).for_each(|(all, own)| *all += weight / trials.len() as f64 * own);
            }
        }
        gains
    }

    /// How each candidate is to be fitted to all the rows, with its weight and the rounds of its smooth start.
    pub fn refits(&self, fitter: &Fitter) -> Vec<(f64, Params, usize)> {
        let (settings, budget) = (fitter.prepared.job.settings, &fitter.plan.budget);
        let rows = fitter.counts.len() as f64;
        let held_out = self.held_out.iter().sum::<usize>() as f64 / self.held_out.len() as f64;
        // More rows bear a few more rounds, and so do finer steps.
        let growth = if fitter.plan.stops { libm::pow(rows / (rows - held_out), 0.8) } else { 1.0 };
        let may_slow = fitter.plan.stops && !settings.has(N_TREES) && !settings.has(LEARNING_RATE);
        let gains = self.mean_gains();
        let refit = |own: &Candidate| {
            let runs = || own.trials.iter().map(|(run, _)| run);
            let grown = runs().map(|run| run.rounds.saturating_sub(run.smooth_rounds)).sum::<usize>() as f64;
            let grown = grown / own.trials.len() as f64 * growth;
            let affordable = budget.slowdown.min(budget.final_rounds / grown);
            let slowdown = if may_slow { (affordable * own.weight).clamp(1.0, budget.most_slowdown) } else { 1.0 };
            let rounds = match self.found_split {
                true => (grown * libm::pow(slowdown, 1.05)).round() as usize,
                // Only the held-out rows can be told apart, if any can.
                false if fitter.plan.stops => BLIND_ROUNDS,
                false => own.params.rounds,
            };
            // A trial that was still improving needs longer steps more than it needs finer ones.
            let is_cut_short = runs().any(|run| matches!(run.ending, Ending::CutShort { .. }));
            let most = settings.count(N_TREES).unwrap_or(usize::MAX);
            let mut params =
                own.params.for_refit(rounds.min(most), if is_cut_short { slowdown.sqrt() } else { slowdown });
            params.known_gains.clone_from(&gains);
            params.starts_smooth &= runs().any(|run| run.rounds > 0);
            let smooth_rounds = if params.starts_smooth { own.trials[0].0.smooth_rounds } else { 0 };
            (own.weight * self.sharpness, params, smooth_rounds)
        };
        self.candidates.iter().map(refit).collect()
    }
}
