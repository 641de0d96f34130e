//! Refuses options that conflict with each other or with the objective, or that could have no effect.

use gbm_base::{Result, ensure};
use gbm_model::model::ObjectiveKind;

use super::job::Job;
use crate::config::TrainConfig;

pub(super) fn check(job: &Job, objective: &ObjectiveKind) -> Result<()> {
    let config = job.config;
    check_options_of_other_objectives(job, objective)?;
    ensure!(
        *objective != ObjectiveKind::LambdaRank || config.has_group(),
        Option,
        "the objective 'lambdarank' needs the option 'group': the rows to order together."
    );
    ensure!(
        *objective != ObjectiveKind::Cox || config.columns.event.is_some(),
        Option,
        "the objective 'cox' needs the option 'event': true for a row whose time ended in the event, false for one that is still waiting."
    );
    check_exclusive_pairs(config)?;
    for (option, is_given) in [("monotone", config.monotone.is_some()), ("interactions", config.interactions.is_some())]
    {
        ensure!(
            !(config.hybrid && is_given),
            Option,
            "options 'hybrid' and '{option}' conflict, because only trees on plain features can keep that constraint. Give one of them."
        );
    }
    check_options_that_need_validation(config)?;
    ensure!(
        objective.has_log_link() || config.columns.exposure.is_none(),
        Option,
        "option 'exposure' needs the objective 'poisson', 'gamma' or 'tweedie', or the link 'log', but the objective is '{}'.",
        objective.name()
    );
    check_offsets_of_init_model(job)
}

fn check_options_of_other_objectives(job: &Job, objective: &ObjectiveKind) -> Result<()> {
    let (config, name) = (job.config, objective.name());
    let require = |is_valid: bool, option: &str, owner: &str| {
        ensure!(is_valid, Option, "option '{option}' needs the objective '{owner}', but the objective is '{name}'.");
        Ok(())
    };
    for parameter in &config.objective_parameters {
        require(job.custom_loss.is_none() && parameter.objective == name, parameter.option, parameter.objective)?;
    }
    require(config.labels.is_none() || objective.is_classifier(), "labels", "log_loss' or 'hinge")?;
    require(config.class_weight.is_none() || objective.is_classifier(), "class_weight", "log_loss' or 'hinge")?;
    require(config.columns.event.is_none() || *objective == ObjectiveKind::Cox, "event", "cox")
}

fn check_exclusive_pairs(config: &TrainConfig) -> Result<()> {
    let columns = &config.columns;
    for (first, second, has_both) in [
        ("validation", "validation_fraction", columns.validation.is_some() && config.validation_fraction.is_some()),
        ("validation", "gap", columns.validation.is_some() && config.gap.is_some()),
        ("base_score", "init_model", config.base_score.is_some() && config.has_init_model),
        ("folds", "fold", config.folds.is_some() && columns.fold.is_some()),
    ] {
        ensure!(!has_both, Option, "options '{first}' and '{second}' conflict. Give one of them.");
    }
    Ok(())
}

fn check_options_that_need_validation(config: &TrainConfig) -> Result<()> {
    let options =
        [("metric", config.metric.is_some()), ("refit", config.refit == Some(true)), ("hybrid", config.hybrid)];
    for (option, is_given) in options {
        ensure!(
            config.wants_validation() || !is_given,
            Option,
            "option '{option}' needs a holdout, and with 'n_trees' alone there is none. Add 'early_stopping', 'validation_fraction' or 'validation'."
        );
    }
    Ok(())
}

fn check_offsets_of_init_model(job: &Job) -> Result<()> {
    let Some(init_model) = job.init_model else { return Ok(()) };
    let columns = &job.config.columns;
    for (option, is_missing) in [
        ("offset", init_model.data.needs_offset && columns.offset.is_none()),
        ("exposure", init_model.data.needs_exposure && columns.exposure.is_none()),
    ] {
        ensure!(
            !is_missing,
            Option,
            "'init_model' was trained with an {option}, so going on from it needs the option '{option}'."
        );
    }
    Ok(())
}
