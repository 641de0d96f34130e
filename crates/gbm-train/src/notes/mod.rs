//! Notes on what a model's user might otherwise miss. A sound table should get none.

mod entities;
mod leaks;
mod target;

use gbm_base::{ErrorKind, Result};
use gbm_model::options::declared::{LEARNING_RATE, N_TREES};

use crate::boost::Ending;
use crate::ensemble::Ensemble;
use crate::fit::{Fitter, Report};
use crate::input::BinnedDataset;
use crate::progress::Reporter;
use crate::search::Search;

/// On what is odd in the table itself.
pub(crate) fn on_table(prepared: &BinnedDataset, rows: usize) -> Result<Vec<String>> {
    Ok(target::check(prepared, rows)?.into_iter().chain(leaks::check(prepared, rows)?).collect())
}

pub(crate) fn on_splits(ensemble: &Ensemble, report: &Report) -> Option<String> {
    let has_none = report.params.rounds > 0 && !ensemble.members.iter().any(|(_, run)| run.found_split);
    has_none.then(|| "No split was possible, so no feature changes the prediction.".into())
}

/// On what the holdouts showed. `loss` is that of what the search chose.
pub(crate) fn on_search<'a>(
    fitter: &Fitter<'a, '_>,
    search: &Search,
    loss: Option<f64>,
    reporter: &Reporter<'a>,
) -> Result<Vec<String>> {
    let (job, lead) = (&fitter.prepared.job, search.lead());
    let is_limit_given = job.settings.has(N_TREES) || job.settings.has(LEARNING_RATE);
    let mut notes = Vec::from_iter(match lead.trials[0].0.ending {
        Ending::Undefined if loss.is_none() => {
            Some("The metric is undefined on the validation rows, so it could not choose the number of rounds.".into())
        }
        Ending::CutShort { is_falling_fast } if is_limit_given || is_falling_fast => Some(format!(
            "The limit of {} rounds came before early stopping. Raise n_trees or learning_rate for a better model.",
            lead.params.rounds
        )),
        _ => None,
    });
    if search.found_split && has_learned_nothing(search, loss) {
        notes.push(match job.init {
            Some(_) => "On the validation rows, the new trees did no better than 'init_model' alone.".into(),
            None => "On the validation rows, the model did no better than a constant. \
                     The features seem to say little about the target."
                .into(),
        });
    } else {
        // A note is not worth failing for.
        match entities::check(fitter, search, reporter) {
            Err(error) if error.kind() == ErrorKind::Memory => {}
            found => notes.extend(found?),
        }
    }
    Ok(notes)
}

/// Whether the improvement is no more than picking the best of some rounds would find in noise.
fn has_learned_nothing(search: &Search, loss: Option<f64>) -> bool {
    let (lead, rows) = (search.lead(), search.held_out.iter().sum::<usize>() as f64);
    let starts = lead.trials.iter().zip(&search.held_out);
    let start = starts.map(|((run, _), &own)| Some(run.losses[0].validation_loss? * (own as f64 / rows))).sum();
    let (Some::<f64>(start), Some(loss)) = (start, loss) else { return false };
    let improvement = lead.params.sign() * (start - loss) / start.abs();
    // A loss that fell for long has met a signal, though one wild target may dwarf it.
    let rounds: usize = lead.trials.iter().map(|(run, _)| run.rounds.saturating_sub(run.smooth_rounds)).sum();
    let is_brief = lead.params.patience.is_some_and(|patience| rounds < 2 * patience * lead.trials.len());
    improvement <= 0.0 || (is_brief && improvement < (1e-3 + 12.0 / rows).min(0.08))
}
