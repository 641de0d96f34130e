//! Notes: warnings, stored in the model, about problems that its user might otherwise miss. A sound table gets none.

mod leaks;
mod no_signal;

use gbm_base::Result;

use crate::boost::Ending;
use crate::context::FitContext;
use crate::ensemble::Ensemble;
use crate::finish::FitReport;
use crate::input::BinnedDataset;
use crate::search::Search;

/// Returns a note if a feature leaks the target.
pub(crate) fn on_table(dataset: &BinnedDataset) -> Result<Option<String>> {
    leaks::check(dataset, dataset.distributions[0].rows as usize)
}

/// Returns a note if training tried to grow trees, but none of them could split.
pub(crate) fn on_splits(ensemble: &Ensemble, report: &FitReport) -> Option<String> {
    let found_no_split = report.params.rounds > 0 && !ensemble.members.iter().any(|member| member.run.found_split);
    found_no_split.then(|| "No split was possible, so no feature changes the prediction.".into())
}

/// Returns notes on what the validation rows showed. `validation_loss` is that of the ensemble that the search chose.
pub(crate) fn on_search(context: &FitContext, search: &Search, validation_loss: Option<f64>) -> Vec<String> {
    let (job, best) = (&context.dataset.job, search.best());
    let user_set_the_limit = job.config.n_trees.is_some() || job.config.learning_rate.is_some();
    let mut notes = Vec::from_iter(match best.trials[0].run.ending {
        Ending::MetricUndefined if validation_loss.is_none() => {
            Some("The metric is undefined on the validation rows, so it could not choose the number of rounds.".into())
        }
        // A refit makes up for the rounds that the trials lacked, unless the user has set their limit.
        Ending::RoundLimit { is_falling_fast } if user_set_the_limit || (is_falling_fast && !context.plan.refit) => {
            Some(format!(
                "The limit of {} rounds came before early stopping. Raise n_trees or learning_rate for a better model.",
                best.params.rounds
            ))
        }
        _ => None,
    });
    if search.found_split && no_signal::has_learned_nothing(search, validation_loss) {
        notes.push(match job.init_model {
            Some(_) => "On the validation rows, the new trees did no better than 'init_model' alone.".into(),
            None => "On the validation rows, the model did no better than a constant. \
                     The features seem to say little about the target."
                .into(),
        });
    }
    notes
}
