//! `metric`: one metric of predictions from any source, which may be numbers, labels or lists of probabilities.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::data::{ColumnReader, FeatureType};
use gbm_base::error::quote_list;
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::metric;
use gbm_model::metric::Metric;
use gbm_model::options::declared::{
    DECIDING, EVENT, LIST, MEASURING, PINBALL_LEVEL, POSITIVE_LABEL, POWER, THRESHOLD, WEIGHT,
};
use gbm_model::options::{CheckedOptions, constant_value};

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Name, Prediction, Target};
use crate::query::function::{Body, Function};
use crate::query::inputs::labels::{
    LabelColumn, check_threshold, find_or_append, implied_positive_label, merge_labels, positive_label_index,
};
use crate::query::inputs::probabilities::ProbabilityLists;
use crate::query::inputs::usable_rows::UsableRows;
use crate::query::results::floats;

pub(crate) const METRIC: Function = Function {
    name: "metric",
    description: "One metric of predictions from any source, such as 'rmse' or 'auc'. It is NULL where undefined.",
    parameters: &[Name, Target, Prediction],
    options: &[&[WEIGHT, EVENT], DECIDING, MEASURING],
    result_type: || DataType::Float64,
    check_text: Some(|name| Metric::parse(name).map(drop)),
    body: Body::Aggregate(metric),
};

fn metric(arguments: Arguments, options: &CheckedOptions, n_rows: usize, _: &dyn Monitor) -> Result<ArrayRef> {
    let (name, target, prediction) = (&arguments.values[0], &arguments.values[1], &arguments.values[2]);
    let metric = match constant_value("name", name)? {
        serde_json::Value::Null => return Ok(floats([None])),
        serde_json::Value::String(name) => Metric::parse(&name)?,
        other => {
            return Err(error!(Option, "the metric's name comes first, as text such as 'rmse', but it is {other}."));
        }
    };
    check_options(metric, options)?;
    let usable = UsableRows::select(n_rows, &[target, prediction], options)?;
    if usable.rows().len() == 0 {
        return Ok(floats([None]));
    }
    if metric.is_for_classification() {
        let target = LabelColumn::read(target, "target", &usable.rows())?;
        return Ok(floats([ClassificationMetric { metric, options, target, usable }.compute(prediction)?]));
    }
    let defaults = metric::MetricParams::DEFAULT;
    let level = options.number(PINBALL_LEVEL);
    let metric_params = metric::MetricParams {
        quantiles: if level.is_some() { level.as_slice() } else { defaults.quantiles },
        tweedie_power: options.number(POWER).unwrap_or(defaults.tweedie_power),
        ..defaults
    };
    let target = match metric {
        Metric::Concordance => usable.survival_targets(target, options)?,
        _ => usable.numbers(target, "target")?,
    };
    let prediction = usable.numbers(prediction, "prediction")?;
    Ok(floats([metric.evaluate(&usable.metric_rows(&target, &prediction, 1), &metric_params)?]))
}

/// Fails if an option is set that the metric would ignore.
fn check_options(metric: Metric, options: &CheckedOptions) -> Result<()> {
    let specific_options = [
        (THRESHOLD, metric.uses_predicted_labels(), "accuracy, precision, recall and f1"),
        (POSITIVE_LABEL, metric.is_for_classification(), "the metrics of a classifier"),
        (PINBALL_LEVEL, metric == Metric::Pinball, "pinball"),
        (POWER, metric == Metric::TweedieDeviance, "tweedie_deviance"),
        (LIST, metric == Metric::Ndcg, "ndcg"),
        (EVENT, metric == Metric::Concordance, "concordance"),
    ];
    for (option, applies, metrics) in specific_options {
        let (option, is_set) = (option.name(), options.has(option));
        ensure!(applies || !is_set, Option, "option '{option}' is for {metrics}, not {}. Leave it out.", metric.name());
    }
    Ok(())
}

/// A metric whose target is a label, with that target.
struct ClassificationMetric<'a> {
    metric: Metric,
    options: &'a CheckedOptions,
    target: LabelColumn,
    usable: UsableRows,
}

impl ClassificationMetric<'_> {
    /// Computes the metric in the way that the type of the predictions calls for.
    fn compute(&self, prediction: &Column) -> Result<Option<f64>> {
        let data_type = prediction.value_type();
        let accepts_labels = self.metric.uses_predicted_labels() && !self.options.has(THRESHOLD);
        match data_type {
            DataType::List(_) | DataType::LargeList(_) => self.compute_from_probabilities(prediction),
            _ if FeatureType::of(data_type) == Some(FeatureType::Text) => {
                ensure!(
                    accepts_labels,
                    Data,
                    "prediction '{}' holds labels, but {} needs probabilities. Use predict or predict_proba.",
                    prediction.name(),
                    if self.options.has(THRESHOLD) { "a threshold" } else { self.metric.name() }
                );
                self.compute_from_labels(prediction)
            }
            _ if accepts_labels && (data_type.is_integer() || data_type == &DataType::Boolean) => {
                self.compute_from_labels(prediction)
            }
            _ => self.compute_from_scores(prediction),
        }
    }

    /// Computes the metric from each row's predicted label.
    fn compute_from_labels(&self, prediction: &Column) -> Result<Option<f64>> {
        let mut predicted = LabelColumn::read(prediction, "prediction", &self.usable.rows())?;
        predicted.names = predicted.names.iter().map(|name| self.target.respell(name)).collect();
        let mut labels = Vec::new();
        let (targets, predictions) = (self.target.encode(&mut labels), predicted.encode(&mut labels));
        let (label_option, implied) = (self.target.label_option(self.options), implied_positive_label(&labels));
        // If the positive label occurs nowhere, perhaps because it is misspelt, every row would count as correct.
        let is_unknown = |positive: &str| Some(positive) != implied && labels.iter().all(|label| label != positive);
        if label_option.as_deref().is_some_and(is_unknown) {
            return Ok(None);
        }
        let positive = label_option.or(implied.map(Into::into)).map(|label| find_or_append(&label, &mut labels));
        Ok(self.metric.evaluate_labels(&self.usable.metric_rows(&targets, &predictions, 1), labels.len(), positive))
    }

    /// Computes the metric from the probabilities of the positive label, or from scores that rise with them.
    fn compute_from_scores(&self, prediction: &Column) -> Result<Option<f64>> {
        let names = &self.target.names;
        let Some(positive) = self.target.label_option(self.options).or(implied_positive_label(names).map(Into::into))
        else {
            return Err(error!(
                Option,
                "the target's labels are {}. Give the option 'label': the label that '{}' is the probability of, \
                 or pass the result of predict_proba.",
                quote_list(names),
                prediction.name()
            ));
        };
        let is_positive: Vec<_> = names.iter().map(|name| f64::from(*name == positive)).collect();
        let target: Vec<_> = self.target.codes.iter().map(|&code| is_positive[code as usize]).collect();
        let scores = ColumnReader::numeric(prediction, "prediction")?.numbers(&self.usable.rows());
        let probabilities: Vec<_> = scores.iter().flat_map(|&score| [1.0 - score, score]).collect();
        let threshold = self.options.number(THRESHOLD).or(Some(0.5));
        let metric_params = metric::MetricParams { threshold, ..metric::MetricParams::DEFAULT };
        self.metric.evaluate(&self.usable.metric_rows(&target, &probabilities, 2), &metric_params)
    }

    /// Computes the metric from lists of labels and probabilities. A label that a list lacks has probability 0.
    fn compute_from_probabilities(&self, prediction: &Column) -> Result<Option<f64>> {
        let ProbabilityLists { ranges, labels: entry_labels, probabilities } =
            ProbabilityLists::read(prediction, &self.usable.rows())?;
        let names: Vec<_> = entry_labels.names.iter().map(|name| self.target.respell(name)).collect();
        let mut distinct_lists: Vec<_> = ranges.iter().map(|range| &entry_labels.codes[range.clone()]).collect();
        // Neighbouring rows usually have the same labels, so the first pass leaves little to sort.
        distinct_lists.dedup();
        distinct_lists.sort_unstable();
        distinct_lists.dedup();
        let to_names = |codes: &&[u32]| codes.iter().map(|&code| names[code as usize].clone()).collect();
        let mut labels = merge_labels(distinct_lists.iter().map(to_names).collect());
        let metric_params = metric::MetricParams {
            positive_label: positive_label_index(self.target.label_option(self.options), &labels)?,
            threshold: self.options.number(THRESHOLD),
            ..metric::MetricParams::DEFAULT
        };
        let targets = self.target.encode_as_target(&mut labels)?;
        check_threshold(&metric_params, &labels)?;

        let column_by_code: Vec<_> = names.iter().map(|name| labels.iter().position(|label| label == name)).collect();
        let mut matrix = vec![0.0; ranges.len() * labels.len()];
        for (row, range) in matrix.chunks_mut(labels.len()).zip(ranges) {
            for entry in range {
                row[column_by_code[entry_labels.codes[entry] as usize].unwrap_or(0)] += probabilities[entry];
            }
        }
        self.metric.evaluate(&self.usable.metric_rows(&targets, &matrix, labels.len()), &metric_params)
    }
}
