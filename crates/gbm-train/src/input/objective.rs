//! Chooses the objective, before any row is read.

use gbm_base::data::{ColumnReader, FeatureType};
use gbm_base::{Result, ensure, error, limits};
use gbm_model::formula::{Formula, Link};
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::PARAMETERS;

use super::job::Job;
use crate::config::TrainConfig;

/// Returns the objective that the options ask for, or else that of `init_model`, or else the default for the target's
/// type. If Huber's delta is left to the data, it is NaN.
pub(super) fn choose_objective(job: &Job) -> Result<ObjectiveKind> {
    let (config, target) = (job.config, ColumnReader::new(job.target, "target")?);
    let inherited = job.init_model.map(|init_model| &init_model.data.objective);
    let formula = choose_formula(job)?;
    let objective = if let Some(loss) = job.custom_loss {
        ensure!(
            config.objective.is_none(),
            Option,
            "option 'objective' conflicts with a loss of your own. Leave it out."
        );
        ObjectiveKind::Custom { name: loss.name().into() }
    } else if let Some(formula) = formula {
        ObjectiveKind::Formula(formula)
    } else if let Some(ObjectiveKind::Custom { name }) = inherited {
        return Err(error!(
            Option,
            "'init_model' was trained with the loss '{name}', which only its author's program has."
        ));
    } else {
        let holds_labels = target.feature_type == FeatureType::Text || target.is_boolean();
        let default_name = if holds_labels { "log_loss" } else { "squared_error" };
        let name = config.objective.as_deref().or(inherited.map(ObjectiveKind::name)).unwrap_or(default_name);
        let (parameters, limit) = (choose_parameters(name, config, inherited), limits::LABELS);
        ensure!(parameters.len() <= limit, Limit, "{} quantiles are past the limit of {limit}", parameters.len());
        ObjectiveKind::from_name(name, &parameters).ok_or_else(|| error!(Internal, "'{name}' is not declared"))?
    };
    if let Some(inherited) = inherited.filter(|&inherited| *inherited != objective) {
        return Err(error!(
            Option,
            "'init_model' has the objective {inherited:?}, but the options ask for {objective:?}. Leave 'objective' and its settings out."
        ));
    }
    Ok(objective)
}

/// Whether a target of only 0 and 1 is to make a classifier, because nothing in the job decides the objective.
///
/// A `metric` such as `rmse` does decide it, since it says that the target is a quantity.
pub(super) fn may_infer_classifier(job: &Job) -> bool {
    let config = job.config;
    let is_chosen = config.objective.is_some() || config.formula.is_some() || job.custom_loss.is_some();
    !is_chosen
        && job.init_model.is_none_or(|init_model| init_model.data.is_inferred_classifier)
        && config.metric.is_none_or(Metric::is_for_classification)
}

/// Returns the parameters of the objective `name`, such as its quantile levels. They come from the objective's option,
/// or else from the `inherited` objective, or else from the default.
fn choose_parameters(name: &str, config: &TrainConfig, inherited: Option<&ObjectiveKind>) -> Vec<f64> {
    let Some(&(_, _, default)) = PARAMETERS.iter().find(|(owner, ..)| *owner == name) else { return Vec::new() };
    if let Some(parameter) = config.objective_parameters.iter().find(|parameter| parameter.objective == name) {
        return parameter.values.clone();
    }
    match inherited {
        Some(objective) if objective.name() == name => objective.parameters().to_vec(),
        _ => vec![default],
    }
}

/// Returns the formula in the option `loss` or, unless the option `objective` is given, the formula of `init_model`.
fn choose_formula(job: &Job) -> Result<Option<Formula>> {
    let config = job.config;
    let inherited = job.init_model.and_then(|init_model| init_model.data.objective.formula());
    let inherited_text = inherited.filter(|_| config.objective.is_none()).map(|formula| formula.text.as_str());
    let text = config.formula.as_deref().or(inherited_text);
    ensure!(
        config.link.is_none() || text.is_some(),
        Option,
        "option 'link' needs the option 'loss'. An objective has its own link."
    );
    ensure!(
        text.is_none() || (job.custom_loss.is_none() && config.objective.is_none()),
        Option,
        "options 'loss' and 'objective' conflict. Give one of them."
    );
    let link = config.link.or(inherited.map(|formula| formula.link)).unwrap_or(Link::Identity);
    text.map(|text| Formula::compile(text, link)).transpose()
}
