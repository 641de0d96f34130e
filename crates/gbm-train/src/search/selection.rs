//! Weights the candidates of a search by their predictions for the validation rows.

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;

use super::candidates::{Candidate, Search, TrialResult};
use super::refit::growth_of_refit;
use crate::context::FitContext;
use crate::plan::SearchPlan;

/// The factors to try on a classifier's trees. An average of runs that each stopped early tends to be underconfident.
const INVERSE_TEMPERATURES: [f64; 8] = [1.0, 1.05, 1.1, 1.15, 1.2, 1.3, 0.95, 0.9];
/// With this many validation rows, the model moves halfway from a factor of 1 to the best one on those rows.
const ROWS_FOR_HALF_TRUST: f64 = 1_000.0;
/// On `n` validation rows, two losses are tied if they differ by less than this fraction over the square root of `n`.
const TIE_MARGIN: f64 = 4.0;

/// Removes the candidates that would not be selected even if the selection had twice as many steps.
pub(super) fn drop_useless_candidates(search: &mut Search, context: &FitContext) -> Result<()> {
    let mut selection_counts =
        select_ensemble(search, context.plan, 2 * context.plan.n_selection_steps, f64::INFINITY)?.into_iter();
    search.candidates.retain(|_| selection_counts.next().is_some_and(|count| count > 0.0));
    Ok(())
}

/// Sets the candidates' weights, removes those with no weight, and sorts the rest with the largest weight first.
pub(super) fn weight_candidates(search: &mut Search, context: &FitContext) -> Result<()> {
    let n_steps = context.plan.n_selection_steps;
    let selection_counts =
        select_ensemble(search, context.plan, n_steps, context.plan.leaf_budget / growth_of_refit(context, search))?;
    search.set_weights(&Vec::from_iter(selection_counts.iter().map(|count| count / n_steps as f64)));
    search.drop_unweighted_candidates();

    let objective = &context.loss_stats.objective;
    let predicts_probabilities = *objective == ObjectiveKind::LogLoss || objective.has_logit_link();
    if n_steps > 1 && predicts_probabilities && search.best().params.metric.is_none() {
        let choices = INVERSE_TEMPERATURES.map(|factor| search.scaled_weights(factor));
        let best_factor = INVERSE_TEMPERATURES[lowest_loss(search, &choices)?];
        let rows = search.total_validation_rows() as f64;
        search.inverse_temperature = 1.0 + (best_factor - 1.0) * rows / (rows + ROWS_FOR_HALF_TRUST);
    }
    Ok(())
}

/// Runs greedy ensemble selection with replacement, and returns how often each candidate was selected.
///
/// Each step adds the candidate that gives the average of those selected so far the lowest validation loss. This leaves
/// out candidates that add nothing, and overfits the validation rows less than free weights would.
/// If the plan averages ties, the first steps select each candidate that is tied with the best.
/// After the first step, a new candidate is considered only if the selected ones' trials then stay within `max_leaves`.
fn select_ensemble(search: &mut Search, plan: &SearchPlan, n_steps: usize, max_leaves: f64) -> Result<Vec<f64>> {
    let leaves: Vec<f64> = search.candidates.iter().map(Candidate::mean_leaves).collect();
    let mut selection_counts = vec![0.0; leaves.len()];
    let tied = if plan.averages_ties { tied_with_best(search) } else { Vec::new() };
    tied.iter().take(n_steps).for_each(|&candidate| selection_counts[candidate] = 1.0);
    for step in tied.len() + 1..=n_steps {
        let is_selected = |candidate: &usize| selection_counts[*candidate] > 0.0;
        let used_leaves: f64 = (0..leaves.len()).filter(is_selected).map(|candidate| leaves[candidate]).sum();
        let fits =
            |candidate: &usize| step == 1 || is_selected(candidate) || used_leaves + leaves[*candidate] <= max_leaves;
        let eligible: Vec<usize> = (0..leaves.len()).filter(fits).collect();
        let weights_after_adding = |&added: &usize| -> Vec<f64> {
            let counts = selection_counts.iter().enumerate();
            counts.map(|(candidate, count)| (count + f64::from(candidate == added)) / step as f64).collect()
        };
        let choices: Vec<Vec<f64>> = eligible.iter().map(weights_after_adding).collect();
        selection_counts[eligible[lowest_loss(search, &choices)?]] += 1.0;
    }
    Ok(selection_counts)
}

/// Returns the candidates that the validation rows cannot tell from the best, with the lowest loss first.
fn tied_with_best(search: &Search) -> Vec<usize> {
    let rows: usize = search.validation_rows.iter().take(search.best().trials.len()).sum();
    let ranked = search.ranking();
    let is_tied =
        |(_, result): &&(usize, TrialResult)| result.excess_over(ranked[0].1) <= TIE_MARGIN / (rows as f64).sqrt();
    ranked.iter().take_while(is_tied).map(|&(candidate, _)| candidate).collect()
}

/// Returns the index of the first choice of weights that has the lowest validation loss.
fn lowest_loss(search: &mut Search, choices: &[Vec<f64>]) -> Result<usize> {
    if choices.len() == 1 {
        return Ok(0);
    }
    let sign = search.best().params.metric_sign();
    let (mut best_index, mut best_loss) = (0, f64::INFINITY);
    for (index, weights) in choices.iter().enumerate() {
        if let Some(loss) = search.blended_loss(weights, false)?
            && sign * loss < best_loss
        {
            (best_index, best_loss) = (index, sign * loss);
        }
    }
    Ok(best_index)
}
