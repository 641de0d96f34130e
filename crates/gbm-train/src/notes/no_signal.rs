//! Detects a search whose trees learned nothing that holds on the validation rows.

use crate::search::Search;

/// In pure noise, choosing the best round lowers the validation loss by a fraction of up to about
/// `BASE_CHANCE_IMPROVEMENT + CHANCE_IMPROVEMENT_ROWS / validation_rows`.
const BASE_CHANCE_IMPROVEMENT: f64 = 1e-3;
const CHANCE_IMPROVEMENT_ROWS: f64 = 12.0;
/// An improvement by this fraction counts as real, however few the rows.
const MAX_CHANCE_IMPROVEMENT: f64 = 0.08;

/// Whether `validation_loss` improves on the loss before the first tree by no more than chance would.
pub(super) fn has_learned_nothing(search: &Search, validation_loss: Option<f64>) -> bool {
    let (params, trials) = (&search.best().params, &search.best().trials);
    let total_rows = search.total_validation_rows() as f64;
    let (Some(starting_loss), Some(final_loss)) = (search.starting_loss(), validation_loss) else { return false };
    let improvement = params.metric_sign() * (starting_loss - final_loss) / starting_loss.abs();
    let chance_improvement =
        (BASE_CHANCE_IMPROVEMENT + CHANCE_IMPROVEMENT_ROWS / total_rows).min(MAX_CHANCE_IMPROVEMENT);

    // A loss that kept falling for many rounds has found a signal, even if one outlier makes the improvement look
    // small.
    let total_rounds: usize = trials.iter().map(|trial| trial.run.grown_rounds()).sum();
    let stopped_soon = params.patience.is_some_and(|patience| total_rounds < 2 * patience * trials.len());
    improvement <= 0.0 || (stopped_soon && improvement < chance_improvement)
}
