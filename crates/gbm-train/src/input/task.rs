//! Describes what is to be learned: the objective, the number of outputs, and a classifier's labels.

use gbm_base::data::{Categories, ColumnReader};
use gbm_base::error::{quote_list, shorten};
use gbm_base::{Result, ensure, error, limits};
use gbm_model::model::{LabelType, ObjectiveKind};
use gbm_shard::requests::read::RowSummary;
use gbm_tree::loss::RelevanceGain;

use super::job::Job;
use super::objective::may_infer_classifier;
use super::{misread, untidy_labels};
use crate::config::ClassWeight;

pub(crate) struct Task {
    pub objective: ObjectiveKind,
    /// A classifier's labels, in the order of its probabilities. It is empty for any other objective.
    pub labels: Vec<String>,
    pub label_type: LabelType,
    /// Whether this is a classifier only because the target holds nothing but 0 and 1.
    pub is_inferred_classifier: bool,
    /// The number of raw scores for each row, which is also the number of trees in a round.
    pub outputs: usize,
    /// For `lambdarank`, how a row's relevance grade becomes its gain.
    pub gain: RelevanceGain,
    pub class_weighting: ClassWeighting,
}

/// The option `class_weight`, resolved against the labels.
pub(crate) enum ClassWeighting {
    None,
    /// Every label gets the same total weight. The factors depend on which rows are fitted.
    Balanced,
    /// The factor on the weights of each label's rows, in the order of the labels.
    Factors(Vec<f64>),
}

impl Task {
    /// Returns the task and, for a classifier, the index of the label of each distinct target in `summary`.
    pub(super) fn resolve(
        job: &Job,
        objective: ObjectiveKind,
        summary: &RowSummary,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Vec<f64>)> {
        let has_large_grades =
            objective == ObjectiveKind::LambdaRank && summary.values.target.max > RelevanceGain::MAX_GRADE;
        let gain = if has_large_grades { RelevanceGain::Linear } else { RelevanceGain::Exponential };
        let Some(values) = &summary.labels else {
            let outputs = if let ObjectiveKind::Quantile { levels } = &objective { levels.len() } else { 1 };
            return Ok((Self::without_labels(objective, outputs, gain), Vec::new()));
        };

        let (labels, label_indices) = choose_labels(job, values, notes)?;
        let n_labels = labels.len();
        let default_outputs = if n_labels == 2 { 1 } else { n_labels };
        let outputs = job.init_model.map_or(default_outputs, |init_model| init_model.data.n_outputs());
        ensure!(
            outputs == 1 || objective == ObjectiveKind::LogLoss,
            Data,
            "the objective 'hinge' takes two labels, but target '{}' has {n_labels}. Use 'log_loss'.",
            job.target.name()
        );
        for (option, is_given, reason) in [
            ("offset", job.config.columns.offset.is_some(), "it would shift every label alike"),
            ("base_score", job.config.base_score.is_some(), "it would shift every label alike"),
            ("monotone", job.config.monotone.is_some(), "the probabilities could not follow it"),
        ] {
            ensure!(
                outputs == 1 || !is_given,
                Option,
                "option '{option}' cannot be used with {n_labels} labels: {reason}."
            );
        }
        let class_weighting = resolve_class_weighting(job, &labels, notes)?;
        let is_text = matches!(values, Categories::Text(_));
        let label_type = if is_text { LabelType::Text } else { LabelType::infer(&labels) };
        let is_inferred_classifier = !is_text && labels == ["0", "1"] && may_infer_classifier(job);
        let task = Self { objective, labels, label_type, is_inferred_classifier, outputs, gain, class_weighting };
        Ok((task, label_indices))
    }

    /// Returns the task of an objective that is not a classifier's.
    pub(super) fn without_labels(objective: ObjectiveKind, outputs: usize, gain: RelevanceGain) -> Self {
        Self {
            objective,
            labels: Vec::new(),
            label_type: LabelType::Text,
            is_inferred_classifier: false,
            outputs,
            gain,
            class_weighting: ClassWeighting::None,
        }
    }

    /// Returns the number of predictions for each row. A binary classifier has one output, but two probabilities.
    pub fn predictions_per_row(&self) -> usize {
        self.outputs.max(self.labels.len())
    }
}

/// Returns the labels, and the index among them of each of the target's distinct `values`.
///
/// The labels are those of the option `labels` or of `init_model`, and otherwise the values themselves.
fn choose_labels(job: &Job, values: &Categories, notes: &mut Vec<String>) -> Result<(Vec<String>, Vec<f64>)> {
    let reader = ColumnReader::new(job.target, "target")?;
    let (name, limit) = (&reader.name, limits::LABELS);
    let option_labels = job.config.labels.clone();
    let inherited_labels = job.init_model.map(|init_model| init_model.data.labels.clone());
    ensure!(
        option_labels.is_none() || inherited_labels.is_none() || option_labels == inherited_labels,
        Option,
        "option 'labels' differs from the labels of 'init_model'. Leave it out."
    );

    let is_binary = matches!(values, Categories::Numbers(values) if values.iter().all(|&y| y == 0.0 || y == 1.0));
    ensure!(
        is_binary || job.init_model.is_none_or(|init_model| !init_model.data.is_inferred_classifier),
        Data,
        "'init_model' is a classifier, since its target held only 0 and 1, but target '{name}' holds other values. \
         If the target is a quantity, train the first model again with the objective 'squared_error'."
    );
    // A binary target gets both labels, even if its rows have only one of them.
    let binary_labels = if reader.is_boolean() { ["false", "true"] } else { ["0", "1"] }.map(String::from);
    let fixed_labels = option_labels.or(inherited_labels).or(is_binary.then(|| binary_labels.into()));
    if let (Categories::Text(values), None) = (values, &fixed_labels) {
        notes.extend(misread::check_text_values("target", name, values, "list them in the option 'labels'")?);
        notes.extend(untidy_labels::check(name, values)?);
    }
    let n_labels = fixed_labels.as_ref().map_or(0, Vec::len).max(values.len());
    ensure!(
        n_labels <= limit,
        Limit,
        "target '{name}' has {n_labels} distinct values, and a classifier takes at most {limit} labels. \
         If it is a quantity, cast it to a number and use an objective for numbers."
    );

    let spell = |code| if reader.is_boolean() { (values.text(code) == "1").to_string() } else { values.text(code) };
    let observed_labels: Vec<String> = (0..values.len()).map(spell).collect();
    let labels = fixed_labels.unwrap_or_else(|| observed_labels.clone());
    let index_of = |value: &String| {
        let index = labels.iter().position(|label| label == value).map(|index| index as f64);
        index.ok_or_else(|| {
            error!(
                Data,
                "target '{name}' holds '{}', which is not among the labels {}.",
                shorten(value),
                quote_list(&labels)
            )
        })
    };
    let label_indices = observed_labels.iter().map(index_of).collect::<Result<_>>()?;
    Ok((labels, label_indices))
}

fn resolve_class_weighting(job: &Job, labels: &[String], notes: &mut Vec<String>) -> Result<ClassWeighting> {
    let Some(class_weight) = &job.config.class_weight else { return Ok(ClassWeighting::None) };
    notes.push(
        "class_weight has shifted the probabilities: they are those of the reweighted labels, not of the data.".into(),
    );
    let ClassWeight::ByLabel(entries) = class_weight else { return Ok(ClassWeighting::Balanced) };
    let mut factors = vec![1.0; labels.len()];
    for (label, factor) in entries {
        let index = labels.iter().position(|candidate| candidate == label).ok_or_else(|| {
            error!(
                Option,
                "option 'class_weight' names the label '{label}', but the labels are {}. \
                 If only some groups lack that label, list every label in the option 'labels'.",
                quote_list(labels)
            )
        })?;
        factors[index] = *factor;
    }
    Ok(ClassWeighting::Factors(factors))
}
