//! The candidates of a search, and the validation loss of a weighted sum of them.

use gbm_base::Result;
use gbm_shard::Role;
use gbm_shard::requests::blend::BlendMember;

use crate::boost::{RiskSetTotals, Run, Scores};
use crate::plan::{BoostParams, SearchPlan};

/// One boosting run of a candidate on one validation fold.
pub(crate) struct Trial<'a, 'b> {
    pub run: Run<'a>,
    pub scores: Scores<'b>,
}

/// The settings of one preset, and its results.
pub(crate) struct Candidate<'a, 'b> {
    pub params: BoostParams,
    /// A trial for each fold that has been tried so far.
    pub trials: Vec<Trial<'a, 'b>>,
    /// The candidate's weight in the ensemble. The weights add up to 1.
    pub weight: f64,
}

/// The state of a search, and at the end its result.
pub(crate) struct Search<'a, 'b> {
    /// At the end these are only the candidates that earned a weight, with the largest weight first.
    pub candidates: Vec<Candidate<'a, 'b>>,
    /// The factor on the weighted sum of the candidates' trees. Above 1, it makes a classifier more confident.
    pub inverse_temperature: f64,
    /// Whether any trial found a split.
    pub found_split: bool,
    /// The number of validation rows in each fold.
    pub validation_rows: Vec<usize>,
}

impl<'a, 'b> Search<'a, 'b> {
    /// Returns the first candidate, which at the end of the search has the largest weight.
    pub fn best(&self) -> &Candidate<'a, 'b> {
        &self.candidates[0]
    }

    pub fn total_validation_rows(&self) -> usize {
        self.validation_rows.iter().sum()
    }

    /// Returns the validation loss of the chosen ensemble, and leaves its scores in the best candidate's trials.
    pub fn score_ensemble(&mut self, plan: &SearchPlan) -> Result<Option<f64>> {
        let weights = self.scaled_weights(self.inverse_temperature);
        self.blended_loss(&weights, plan.matches_total)
    }

    /// Returns Cox's risk sets on the validation rows of all the folds. Call [`Self::score_ensemble`] first.
    pub fn validation_risks(&mut self) -> Result<RiskSetTotals> {
        let mut totals = RiskSetTotals::default();
        for trial in &mut self.candidates[0].trials {
            trial.scores.add_risks(Role::Validation, &mut totals)?;
        }
        Ok(totals)
    }

    /// Returns each candidate's weight times `factor`.
    pub(super) fn scaled_weights(&self, factor: f64) -> Vec<f64> {
        self.candidates.iter().map(|candidate| candidate.weight * factor).collect()
    }

    /// Returns the validation loss, or metric, of the candidates' sum under `weights`. It is the mean over the folds on
    /// which it is defined, weighted by their rows.
    ///
    /// The sum is left in the scores of the first candidate's trials. With `matches_total`, it includes the intercept
    /// that the final ensemble will get.
    pub(super) fn blended_loss(&mut self, weights: &[f64], matches_total: bool) -> Result<Option<f64>> {
        let (metric, n_folds) = (self.best().params.metric, self.best().trials.len());
        let mut losses_and_rows = Vec::new();
        for (fold, &rows) in self.validation_rows.iter().enumerate().take(n_folds) {
            let (mut members, mut has_trees) = (Vec::new(), false);
            for (candidate, &weight) in self.candidates.iter().zip(weights).filter(|(_, weight)| **weight > 0.0) {
                let trial = &candidate.trials[fold];
                members.push(BlendMember { run: trial.scores.run, weight });
                has_trees |= trial.run.rounds > 0;
            }
            let scores = &mut self.candidates[0].trials[fold].scores;
            let intercept = if matches_total && has_trees { scores.balancing_intercept(&members)? } else { 0.0 };
            scores.blend(Role::Validation, &members, intercept)?;
            losses_and_rows.extend(scores.validation_loss(metric)?.map(|loss| (loss, rows as f64)));
        }
        let total_rows: f64 = losses_and_rows.iter().map(|(_, rows)| rows).sum();
        Ok(losses_and_rows.iter().map(|(loss, rows)| loss * (rows / total_rows)).reduce(|a, b| a + b))
    }
}
