//! Notes on what a model's user might otherwise miss. A sound table should get none.

mod entities;
mod leaks;
mod target;

use gbm_base::{ErrorKind, Result};

use crate::boost::Ending;
use crate::context::FitContext;
use crate::ensemble::Ensemble;
use crate::finish::FitReport;
use crate::input::BinnedDataset;
use crate::progress::Reporter;
use crate::search::Search;

/// On what is odd in the table itself.
pub(crate) fn on_table(dataset: &BinnedDataset, rows: usize) -> Result<Vec<String>> {
    Ok(target::check(dataset, rows)?.into_iter().chain(leaks::check(dataset, rows)?).collect())
}

pub(crate) fn on_splits(ensemble: &Ensemble, report: &FitReport) -> Option<String> {
    let has_none = report.params.rounds > 0 && !ensemble.members.iter().any(|member| member.run.found_split);
    has_none.then(|| "No split was possible, so no feature changes the prediction.".into())
}

/// On what the holdouts showed. `loss` is that of what the search chose.
pub(crate) fn on_search<'a>(
    context: &FitContext<'a, '_>,
    search: &Search,
    loss: Option<f64>,
    reporter: &Reporter<'a>,
) -> Result<Vec<String>> {
    let (job, lead) = (&context.dataset.job, search.best());
    let is_limit_given = job.config.n_trees.is_some() || job.config.learning_rate.is_some();
    let mut notes = Vec::from_iter(match lead.trials[0].run.ending {
        Ending::MetricUndefined if loss.is_none() => {
            Some("The metric is undefined on the validation rows, so it could not choose the number of rounds.".into())
        }
        Ending::RoundLimit { is_falling_fast } if is_limit_given || is_falling_fast => Some(format!(
            "The limit of {} rounds came before early stopping. Raise n_trees or learning_rate for a better model.",
            lead.params.rounds
        )),
        _ => None,
    });
    if search.found_split && has_learned_nothing(search, loss) {
        notes.push(match job.init_model {
            Some(_) => "On the validation rows, the new trees did no better than 'init_model' alone.".into(),
            None => "On the validation rows, the model did no better than a constant. \
                     The features seem to say little about the target."
                .into(),
        });
    } else {
        // A note is not worth failing for.
        match entities::check(context, search, reporter) {
            Err(error) if error.kind() == ErrorKind::Memory => {}
            found => notes.extend(found?),
        }
    }
    Ok(notes)
}

/// Whether the improvement is no more than picking the best of some rounds would find in noise.
fn has_learned_nothing(search: &Search, loss: Option<f64>) -> bool {
    let (lead, rows) = (search.best(), search.validation_rows.iter().sum::<usize>() as f64);
    let starts = lead.trials.iter().zip(&search.validation_rows);
    let start = starts.map(|(trial, &own)| Some(trial.run.losses[0].validation_loss? * (own as f64 / rows))).sum();
    let (Some::<f64>(start), Some(loss)) = (start, loss) else { return false };
    let improvement = lead.params.metric_sign() * (start - loss) / start.abs();
    // A loss that fell for long has met a signal, though one wild target may dwarf it.
    let rounds: usize = lead.trials.iter().map(|trial| trial.run.grown_rounds()).sum();
    let is_brief = lead.params.patience.is_some_and(|patience| rounds < 2 * patience * lead.trials.len());
    improvement <= 0.0 || (is_brief && improvement < (1e-3 + 12.0 / rows).min(0.08))
}
