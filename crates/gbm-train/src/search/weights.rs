//! Weighs the candidates of a search by their predictions for the rows that they did not fit.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::Role;

use super::Search;
use crate::fit::Fitter;

/// The factors to try on a classifier's trees. A mean of runs that each stopped early is less sure than it could be.
const SHARPNESSES: [f64; 8] = [1.0, 1.05, 1.1, 1.15, 1.2, 1.3, 0.95, 0.9];
/// With this many held-out rows, the model goes half of the way to their best factor.
const ROWS_FOR_HALF_TRUST: f64 = 1_000.0;

impl Search<'_, '_> {
    /// Casts votes one at a time, each for the candidate that makes the mean of those so far best. That leaves out
    /// the candidates that add nothing, and cannot fit a holdout as closely as free weights would.
    fn vote(&mut self, all: usize) -> Result<Vec<f64>> {
        let mut votes = vec![0.0; self.candidates.len()];
        for cast in 1..=all {
            let with = |index: usize| -> Vec<f64> {
                votes.iter().enumerate().map(|(own, votes)| (votes + f64::from(own == index)) / cast as f64).collect()
            };
            let best = self.best_of((0..votes.len()).map(with).collect())?;
            votes[best] += 1.0;
        }
        Ok(votes)
    }

    /// Keeps the candidates that could earn even half of the least weight.
    pub(super) fn drop_useless(&mut self, fitter: &Fitter) -> Result<()> {
        let mut votes = self.vote(2 * fitter.plan.budget.votes)?.into_iter();
        self.candidates.retain(|_| votes.next().is_some_and(|votes| votes > 0.0));
        Ok(())
    }

    /// Keeps the candidates that earn a weight.
    pub(super) fn weigh(&mut self, fitter: &Fitter) -> Result<()> {
        let all = fitter.plan.budget.votes;
        let votes = self.vote(all)?;
        self.candidates.iter_mut().zip(votes).for_each(|(own, votes)| own.weight = votes / all as f64);
        self.candidates.retain(|own| own.weight > 0.0);
        self.candidates.sort_by(|a, b| b.weight.total_cmp(&a.weight));

        let is_chance = fitter.goal.objective == ObjectiveKind::LogLoss || fitter.goal.objective.has_logit_link();
        if all > 1 && is_chance && self.lead().params.metric.is_none() {
            let scaled = |factor| self.candidates.iter().map(|own| own.weight * factor).collect();
            let best = SHARPNESSES[self.best_of(SHARPNESSES.map(scaled).into())?];
            let rows = self.held_out.iter().sum::<usize>() as f64;
            self.sharpness = 1.0 + (best - 1.0) * rows / (rows + ROWS_FOR_HALF_TRUST);
        }
        Ok(())
    }

    /// The first of the choices of weights that has the least loss.
    fn best_of(&mut self, choices: Vec<Vec<f64>>) -> Result<usize> {
        let (sign, mut best) = (self.lead().params.sign(), (f64::INFINITY, 0));
        for (index, weights) in choices.iter().enumerate().filter(|_| choices.len() > 1) {
            if let Some(loss) = self.loss(weights, false)?.map(|loss| sign * loss).filter(|&loss| loss < best.0) {
                best = (loss, index);
            }
        }
        Ok(best.1)
    }

    /// The loss or metric of a weighted sum of the candidates, over the holdouts on which it is defined.
    /// It leaves that sum as the first candidate's scores, shifted as an ensemble's would be if it `matches_total`.
    pub(super) fn loss(&mut self, weights: &[f64], matches_total: bool) -> Result<Option<f64>> {
        let (metric, mut found) = (self.lead().params.metric, Vec::new());
        for (fold, &rows) in self.held_out.iter().enumerate().take(self.lead().trials.len()) {
            let members = self.candidates.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            let is_shifted = matches_total && members.clone().any(|(own, _)| own.trials[fold].0.rounds > 0);
            let members: Vec<_> = members.map(|(own, &weight)| (own.trials[fold].1.run, weight)).collect();
            let scores = &mut self.candidates[0].trials[fold].1;
            let shift = if is_shifted { scores.shortfall(&members)? } else { 0.0 };
            scores.blend(Role::Validation, &members, shift)?;
            found.extend(scores.validation_loss(metric)?.map(|loss| (loss, rows as f64)));
        }
        let rows: f64 = found.iter().map(|(_, rows)| rows).sum();
        Ok(found.iter().map(|(loss, own)| loss * (own / rows)).reduce(|a, b| a + b))
    }
}
