//! Refuses options that conflict, or that could have no effect, whatever the rows.

use gbm_base::{Result, ensure};
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::*;

use super::job::Job;

pub(super) fn check(job: &Job, objective: &ObjectiveKind) -> Result<()> {
    let has = |option| job.settings.has(option);
    let name = objective.name();
    let of_parameters = PARAMETERS.map(|(owner, option, _)| (option, job.loss.is_none() && owner == name, owner));
    let of_classifiers =
        [LABELS, CLASS_WEIGHT].map(|option| (option, objective.is_classifier(), "log_loss' or 'hinge"));
    let is_cox = *objective == ObjectiveKind::Cox;
    let owners = of_parameters.into_iter().chain(of_classifiers).chain([(EVENT, is_cox, "cox")]);
    for (option, applies, owner) in owners {
        ensure!(
            applies || !has(option),
            Option,
            "option '{}' needs the objective '{owner}', but the objective is '{name}'.",
            option.name()
        );
    }
    ensure!(
        *objective != ObjectiveKind::LambdaRank || has(GROUP),
        Option,
        "the objective 'lambdarank' needs the option 'group': the rows to order together."
    );
    ensure!(
        !is_cox || has(EVENT),
        Option,
        "the objective 'cox' needs the option 'event': true for a row whose time ended in the event, false for one that is still waiting."
    );
    for (first, second) in [(VALIDATION, VALIDATION_FRACTION), (BASE_SCORE, INIT_MODEL), (FOLDS, FOLD)] {
        ensure!(
            !(has(first) && has(second)),
            Option,
            "options '{}' and '{}' conflict. Give one of them.",
            first.name(),
            second.name()
        );
    }
    let watches = job.carves() || has(VALIDATION);
    let refits = job.settings.flag(REFIT) == Some(true);
    for (option, given) in [(METRIC, has(METRIC)), (REFIT, refits)] {
        ensure!(
            watches || !given,
            Option,
            "option '{}' needs a holdout, and 'n_trees' alone carves none. Add 'early_stopping', 'validation_fraction' or 'validation'.",
            option.name()
        );
    }
    ensure!(
        objective.has_log_link() || !has(EXPOSURE),
        Option,
        "option 'exposure' needs the objective 'poisson', 'gamma' or 'tweedie', or the link 'log', but the objective is '{name}'."
    );
    let needs = job.init.map_or([false; 2], |init| [init.data.needs_offset, init.data.needs_exposure]);
    for (option, is_needed) in [OFFSET, EXPOSURE].into_iter().zip(needs) {
        let (name, is_given) = (option.name(), has(option));
        ensure!(
            is_given || !is_needed,
            Option,
            "'init_model' was trained with an {name}, so going on from it needs the option '{name}'."
        );
    }
    job.settings.text(METRIC).map(Metric::parse).transpose().map(drop)
}
