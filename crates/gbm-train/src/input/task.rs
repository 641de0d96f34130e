//! Settles what is to be learned: the objective, and a classifier's labels.

use gbm_base::data::{Categories, FeatureType, Source};
use gbm_base::error::{listed, shortened};
use gbm_base::{Result, ensure, error, limits};
use gbm_model::formula::{Formula, Link};
use gbm_model::metric::Metric;
use gbm_model::model::{LabelType, ObjectiveKind};
use gbm_model::options::declared::PARAMETERS;
use gbm_shard::requests::read::RowSummary;
use gbm_tree::loss::Gain;

use super::job::Job;
use super::misread;
use crate::config::ClassWeight;

pub(crate) struct Task {
    pub objective: ObjectiveKind,
    pub labels: Vec<String>,
    pub label_type: LabelType,
    /// Whether a target of only 0 and 1 made it a classifier, and no option did.
    pub is_inferred_classifier: bool,
    pub outputs: usize,
    pub gain: Gain,
    /// The factor on the weight of each label, or empty. `None` where they are to be balanced.
    pub class_weights: Option<Vec<f64>>,
}

/// The objective that the options and the target's type ask for. A Huber delta that is left to the data is NaN.
pub(super) fn objective(job: &Job) -> Result<ObjectiveKind> {
    let (config, target) = (job.config, Source::new(job.target, "target")?);
    let inherited = job.init_model.map(|init| &init.data.objective);
    let by_type =
        if target.feature_type == FeatureType::Text || target.is_boolean() { "log_loss" } else { "squared_error" };
    let named = config.objective.as_deref();
    let formula = formula(job)?;
    let objective = match (job.custom_loss, formula, inherited) {
        (Some(loss), ..) => {
            ensure!(named.is_none(), Option, "option 'objective' conflicts with a loss of your own. Leave it out.");
            ObjectiveKind::Custom { name: loss.name().into() }
        }
        (_, Some(formula), _) => ObjectiveKind::Formula(formula),
        (_, _, Some(ObjectiveKind::Custom { name })) => {
            return Err(error!(
                Option,
                "'init_model' was trained with the loss '{name}', which only its author's program has."
            ));
        }
        _ => {
            let name = named.or(inherited.map(ObjectiveKind::name)).unwrap_or(by_type);
            let parameters = PARAMETERS.iter().find(|(owner, ..)| *owner == name).map(|&(_, _, default)| {
                let given = config
                    .objective_parameters
                    .iter()
                    .find(|given| given.objective == name)
                    .map(|given| given.values.clone());
                let known = inherited.filter(|own| own.name() == name).map(|own| own.parameters().to_vec());
                given.or(known).unwrap_or(vec![default])
            });
            let (parameters, limit) = (parameters.unwrap_or_default(), limits::LABELS);
            ensure!(parameters.len() <= limit, Limit, "{} quantiles are past the limit of {limit}", parameters.len());
            ObjectiveKind::named(name, &parameters).ok_or_else(|| error!(Internal, "'{name}' is not declared"))?
        }
    };
    if let Some(inherited) = inherited.filter(|&inherited| *inherited != objective) {
        return Err(error!(
            Option,
            "'init_model' has the objective {inherited:?}, but the options ask for {objective:?}. Leave 'objective' and its settings out."
        ));
    }
    Ok(objective)
}

/// Whether the target's values decide between a regression and a classifier, since nothing else in the job does.
/// A `metric` such as `rmse` says that the target is a quantity.
pub(super) fn is_objective_open(job: &Job) -> bool {
    let config = job.config;
    let is_chosen = config.objective.is_some() || config.formula.is_some() || job.custom_loss.is_some();
    !is_chosen
        && job.init_model.is_none_or(|init| init.data.is_inferred_classifier)
        && config.metric.is_none_or(Metric::is_for_labels)
}

/// That of the option `loss` or, unless an objective is named, of `init_model`.
fn formula(job: &Job) -> Result<Option<Formula>> {
    let (config, inherited) = (job.config, job.init_model.and_then(|init| init.data.objective.formula()));
    let text =
        config.formula.as_deref().or(inherited.filter(|_| config.objective.is_none()).map(|own| own.text.as_str()));
    let link = config.link;
    ensure!(
        link.is_none() || text.is_some(),
        Option,
        "option 'link' needs the option 'loss'. An objective has its own link."
    );
    ensure!(
        text.is_none() || (job.custom_loss.is_none() && config.objective.is_none()),
        Option,
        "options 'loss' and 'objective' conflict. Give one of them."
    );
    text.map(|text| Formula::new(text, link.or(inherited.map(|own| own.link)).unwrap_or(Link::Identity))).transpose()
}

impl Task {
    /// It also gives the index of the label of each of a classifier's distinct targets.
    pub(super) fn new(
        job: &Job,
        objective: ObjectiveKind,
        summary: &RowSummary,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Vec<f64>)> {
        let is_steep = objective == ObjectiveKind::LambdaRank && summary.values.target.high > Gain::MAX_GRADE;
        let gain = if is_steep { Gain::Linear } else { Gain::Exponential };
        let Some(values) = &summary.labels else {
            let outputs = if let ObjectiveKind::Quantile { levels } = &objective { levels.len() } else { 1 };
            return Ok((Self::without_labels(objective, outputs, gain), Vec::new()));
        };

        let (labels, indexes) = labels(job, values, notes)?;
        let count = labels.len();
        let outputs = job.init_model.map_or(if count == 2 { 1 } else { count }, |init| init.data.outputs());
        ensure!(
            outputs == 1 || objective == ObjectiveKind::LogLoss,
            Data,
            "the objective 'hinge' takes two labels, but target '{}' has {count}. Use 'log_loss'.",
            job.target.name()
        );
        for (option, is_given, why) in [
            ("offset", job.config.columns.offset.is_some(), "it would shift every label alike"),
            ("base_score", job.config.base_score.is_some(), "it would shift every label alike"),
            ("monotone", job.config.monotone.is_some(), "the probabilities could not follow it"),
        ] {
            ensure!(outputs == 1 || !is_given, Option, "option '{option}' cannot be used with {count} labels: {why}.");
        }
        let class_weights = class_weights(job, &labels, notes)?;
        let is_text = matches!(values, Categories::Text(_));
        let label_type = if is_text { LabelType::Text } else { LabelType::spelled_by(&labels) };
        let is_inferred_classifier = !is_text && labels == ["0", "1"] && is_objective_open(job);
        Ok((Self { objective, labels, label_type, is_inferred_classifier, outputs, gain, class_weights }, indexes))
    }

    /// The task of any objective but a classifier's.
    pub(super) fn without_labels(objective: ObjectiveKind, outputs: usize, gain: Gain) -> Self {
        let (labels, label_type, class_weights) = (Vec::new(), LabelType::Text, Some(Vec::new()));
        Self { objective, labels, label_type, is_inferred_classifier: false, outputs, gain, class_weights }
    }

    /// The predictions on each row.
    pub fn width(&self) -> usize {
        self.outputs.max(self.labels.len())
    }
}

/// The labels, and the index among them of each of the target's distinct `values`.
fn labels(job: &Job, values: &Categories, notes: &mut Vec<String>) -> Result<(Vec<String>, Vec<f64>)> {
    let source = Source::new(job.target, "target")?;
    let (name, limit) = (&source.name, limits::LABELS);
    let fixed: Option<Vec<String>> = job.config.labels.clone();
    let inherited = job.init_model.map(|init| init.data.labels.clone());
    ensure!(
        fixed.is_none() || inherited.is_none() || fixed == inherited,
        Option,
        "option 'labels' differs from the labels of 'init_model'. Leave it out."
    );
    let fixed = fixed.or(inherited);

    let is_binary = matches!(values, Categories::Numbers(values) if values.iter().all(|&y| y == 0.0 || y == 1.0));
    ensure!(
        is_binary || job.init_model.is_none_or(|init| !init.data.is_inferred_classifier),
        Data,
        "'init_model' is a classifier, since its target held only 0 and 1, but target '{name}' holds other values. \
         If the target is a quantity, train the first model again with the objective 'squared_error'."
    );
    let pair = if source.is_boolean() { ["false", "true"] } else { ["0", "1"] }.map(String::from);
    let fixed = fixed.or(is_binary.then(|| pair.into()));
    if let (Categories::Text(values), None) = (values, &fixed) {
        notes.extend(misread::check("target", name, values, "list them in the option 'labels'")?);
    }
    let count = fixed.as_ref().map_or(0, Vec::len).max(values.len());
    ensure!(
        count <= limit,
        Limit,
        "target '{name}' has {count} distinct values, and a classifier takes at most {limit} labels. \
         If it is a quantity, cast it to a number and use an objective for numbers."
    );
    let text = |code| if source.is_boolean() { (values.text(code) == "1").to_string() } else { values.text(code) };
    let found: Vec<String> = (0..values.len()).map(text).collect();
    let labels = fixed.unwrap_or_else(|| found.clone());
    let index = |value: &String| {
        let index = labels.iter().position(|label| label == value).map(|index| index as f64);
        index.ok_or_else(|| {
            error!(
                Data,
                "target '{name}' holds '{}', which is not among the labels {}.",
                shortened(value),
                listed(&labels)
            )
        })
    };
    let indexes = found.iter().map(index).collect::<Result<_>>()?;
    Ok((labels, indexes))
}

fn class_weights(job: &Job, labels: &[String], notes: &mut Vec<String>) -> Result<Option<Vec<f64>>> {
    let Some(class_weight) = &job.config.class_weight else { return Ok(Some(Vec::new())) };
    notes.push(
        "class_weight has shifted the probabilities: they are those of the reweighted labels, not of the data.".into(),
    );
    let ClassWeight::ByLabel(entries) = class_weight else { return Ok(None) };
    let mut factors = vec![1.0; labels.len()];
    for (label, factor) in entries {
        let index = labels.iter().position(|known| known == label).ok_or_else(|| {
            error!(
                Option,
                "option 'class_weight' names the label '{label}', but the labels are {}. \
                 The option 'labels' fixes them for groups that lack one.",
                listed(labels)
            )
        })?;
        factors[index] = *factor;
    }
    Ok(Some(factors))
}
