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

impl Candidate<'_, '_> {
    /// Returns the mean number of rounds that the trials kept after any GAM initialisation.
    pub fn mean_rounds(&self) -> f64 {
        self.trials.iter().map(|trial| trial.run.grown_rounds()).sum::<usize>() as f64 / self.trials.len() as f64
    }

    /// Returns the mean number of leaves that the trials kept.
    pub fn mean_leaves(&self) -> f64 {
        self.trials.iter().map(|trial| trial.run.leaves).sum::<usize>() as f64 / self.trials.len() as f64
    }

    /// Returns the settings of a run that is like the trials, but does not stop early.
    pub fn fixed_params(&self) -> BoostParams {
        let gam_init = self.params.gam_init && self.trials.iter().any(|trial| trial.run.rounds > 0);
        BoostParams { rounds: self.mean_rounds().round() as usize, patience: None, gam_init, ..self.params.clone() }
    }
}

/// A member that is not a tree.
pub(crate) struct OtherMember<'b> {
    /// Its share of the model.
    pub weight: f64,
    /// Its scores on each fold.
    pub scores: Vec<Scores<'b>>,
}

/// The state of a search, and at the end its result.
pub(crate) struct Search<'a, 'b> {
    /// At the end these are only the candidates that earned a weight, with the largest weight first.
    pub candidates: Vec<Candidate<'a, 'b>>,
    /// The factor on the weighted sum of the candidates' trees. Above 1, it makes a classifier more confident.
    pub inverse_temperature: f64,
    /// The members of a hybrid model that are not trees. The trees have the share of the model that these leave.
    pub other_members: Vec<OtherMember<'b>>,
    /// Whether any trial found a split.
    pub found_split: bool,
    /// The number of validation rows in each fold.
    pub validation_rows: Vec<usize>,
    /// The mean number of training rows in a fold.
    pub mean_train_rows: f64,
}

/// How a candidate or an ensemble did on validation rows, in a form that can be compared across holdouts.
#[derive(Clone, Copy)]
pub(crate) struct TrialResult {
    /// The loss or, for a metric whose best value is 1, the distance from that.
    pub loss: f64,
    /// The same measure before the first tree.
    starting_loss: f64,
}

impl TrialResult {
    pub fn new(params: &BoostParams, result: f64, starting_result: f64) -> Self {
        let to_loss = |value: f64| if params.metric_sign() < 0.0 { 1.0 - value } else { value };
        Self { loss: to_loss(result), starting_loss: to_loss(starting_result) }
    }

    /// Returns the fraction by which this loss is above another.
    pub fn excess_over(self, other: Self) -> f64 {
        (self.loss - other.loss) / other.loss.abs().max(f64::MIN_POSITIVE)
    }

    /// Returns the fraction of the starting loss that the trees removed, from 0 to 1.
    pub fn gain_over_start(self) -> f64 {
        let gain = (self.starting_loss - self.loss) / self.starting_loss.abs();
        if gain > 0.0 { gain.min(1.0) } else { 0.0 }
    }

    /// Whether this loss is at most `fraction` above the loss on other rows. Those rows may be harder by chance, so it
    /// must also hold for each loss relative to its starting loss.
    pub fn is_within(self, fraction: f64, other: Self) -> bool {
        let relative = |result: Self| Self { loss: result.loss / result.starting_loss.abs(), ..result };
        self.excess_over(other) <= fraction && relative(self).excess_over(relative(other)) <= fraction
    }
}

impl<'a, 'b> Search<'a, 'b> {
    /// Returns the first candidate, which at the end of the search has the largest weight.
    pub fn best(&self) -> &Candidate<'a, 'b> {
        &self.candidates[0]
    }

    pub fn tree_share(&self) -> f64 {
        1.0 - self.other_members.iter().map(|member| member.weight).sum::<f64>()
    }

    pub fn total_validation_rows(&self) -> usize {
        self.validation_rows.iter().sum()
    }

    /// Returns the validation loss before the first tree.
    pub fn starting_loss(&self) -> Option<f64> {
        self.mean_over_folds(self.best(), |run| run.losses[0].validation_loss)
    }

    /// Returns one candidate's result on the folds that it has been tried on.
    pub fn result_of(&self, index: usize) -> Option<TrialResult> {
        let candidate = &self.candidates[index];
        let loss = self.mean_over_folds(candidate, Run::validation_loss)?;
        let starting_loss = self.mean_over_folds(candidate, |run| run.losses[0].validation_loss)?;
        Some(TrialResult::new(&candidate.params, loss, starting_loss))
    }

    /// Returns the index and the result of each candidate that has a result, with the lowest loss first.
    pub fn ranking(&self) -> Vec<(usize, TrialResult)> {
        let mut ranked =
            Vec::from_iter((0..self.candidates.len()).filter_map(|index| Some((index, self.result_of(index)?))));
        ranked.sort_by(|(_, a), (_, b)| a.loss.total_cmp(&b.loss));
        ranked
    }

    /// Returns the result of the ensemble, under the candidates' present weights.
    pub fn result_of_ensemble(&mut self, plan: &SearchPlan) -> Result<Option<TrialResult>> {
        let losses = self.score_ensemble(plan)?.zip(self.starting_loss());
        Ok(losses.map(|(loss, starting_loss)| TrialResult::new(&self.best().params, loss, starting_loss)))
    }

    /// Returns the mean of a value of a candidate's trials, weighted by their validation rows.
    /// It leaves out the trials in which the value is undefined.
    fn mean_over_folds(&self, candidate: &Candidate<'a, 'b>, value: impl Fn(&Run<'a>) -> Option<f64>) -> Option<f64> {
        let folds = candidate.trials.iter().zip(&self.validation_rows);
        weighted_mean(&Vec::from_iter(folds.filter_map(|(trial, &rows)| Some((value(&trial.run)?, rows as f64)))))
    }

    pub fn set_weights(&mut self, weights: &[f64]) {
        self.candidates.iter_mut().zip(weights).for_each(|(candidate, &weight)| candidate.weight = weight);
    }

    /// Removes the candidates that have no weight, and sorts the rest with the largest weight first.
    pub fn drop_unweighted_candidates(&mut self) {
        self.candidates.retain(|candidate| candidate.weight > 0.0);
        self.candidates.sort_by(|a, b| b.weight.total_cmp(&a.weight));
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
    pub fn scaled_weights(&self, factor: f64) -> Vec<f64> {
        self.candidates.iter().map(|candidate| candidate.weight * factor).collect()
    }

    /// Returns the validation loss, or metric, of the candidates' sum under `weights`. It is the mean over the folds on
    /// which it is defined, weighted by their rows.
    ///
    /// The sum is left in the scores of the first candidate's trials. With `matches_total`, it includes the intercept
    /// that the final ensemble will get.
    pub fn blended_loss(&mut self, weights: &[f64], matches_total: bool) -> Result<Option<f64>> {
        let (metric, n_folds) = (self.best().params.metric, self.best().trials.len());
        let mut losses_and_rows = Vec::new();
        for (fold, &rows) in self.validation_rows.iter().enumerate().take(n_folds) {
            let (mut members, mut has_trees) = (Vec::new(), false);
            for (candidate, &weight) in self.candidates.iter().zip(weights).filter(|(_, weight)| **weight > 0.0) {
                let trial = &candidate.trials[fold];
                members.push(BlendMember { run: trial.scores.run, weight: weight * self.tree_share() });
                has_trees |= trial.run.rounds > 0;
            }
            let other_members = self.other_members.iter().filter(|member| member.weight > 0.0);
            members.extend(
                other_members.map(|member| BlendMember { run: member.scores[fold].run, weight: member.weight }),
            );
            let scores = &mut self.candidates[0].trials[fold].scores;
            let intercept = if matches_total && has_trees { scores.balancing_intercept(&members)? } else { 0.0 };
            scores.blend(Role::Validation, &members, intercept)?;
            losses_and_rows.extend(scores.validation_loss(metric)?.map(|loss| (loss, rows as f64)));
        }
        Ok(weighted_mean(&losses_and_rows))
    }
}

fn weighted_mean(values_and_weights: &[(f64, f64)]) -> Option<f64> {
    let total: f64 = values_and_weights.iter().map(|(_, weight)| weight).sum();
    values_and_weights.iter().map(|(value, weight)| value * (weight / total)).reduce(|a, b| a + b)
}
