//! `evaluate`: scores the rows of a group with their models, and computes every metric that suits the objective.

use arrow_array::ArrayRef;
use arrow_schema::DataType::{Float64, Utf8View};
use gbm_base::data::{ColumnReader, FeatureType, Rows};
use gbm_base::monitor::check_cancelled;
use gbm_base::{Column, Monitor, Result, ensure};
use gbm_model::metric;
use gbm_model::metric::Metric;
use gbm_model::model::ObjectiveKind;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::{DECIDING, EVENT, LIST, POSITIVE_LABEL, SCORE_OFFSET, SCORING, THRESHOLD, WEIGHT};
use gbm_model::predict::{FeatureColumns, raw_scores, scores_to_predictions};
use rayon::prelude::*;

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Features, Model, Target};
use crate::query::function::{Body, Function};
use crate::query::inputs::labels::{LabelColumn, check_threshold, find_or_append, merge_labels, positive_label_index};
use crate::query::inputs::usable_rows::UsableRows;
use crate::query::models::{ModelColumn, ModelRows};
use crate::query::results::{floats, list_type, null, struct_type, table, texts};

pub(crate) const EVALUATE: Function = Function {
    name: "evaluate",
    description: "Every metric that suits the model, on the rows of a group. The model may differ from row to row.",
    parameters: &[Model, Target, Features],
    options: &[&[WEIGHT, EVENT], DECIDING, SCORING],
    result_type: || list_type(struct_type(&[("metric", Utf8View), ("value", Float64)])),
    check_text: None,
    body: Body::Aggregate(evaluate),
};

fn evaluate(arguments: Arguments, options: &CheckedOptions, n_rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let (model_column, target) = (&arguments.values[0], &arguments.values[1]);
    let models = ModelColumn::read(model_column)?;
    let required: Vec<_> = [model_column, target].into_iter().chain(options.column(SCORE_OFFSET)).collect();
    let usable = UsableRows::select(n_rows, &required, options)?;
    let rows = usable.rows();
    let groups = models.group_rows(&rows);
    let Some(objective) = shared_objective(&groups, target, &rows, options)? else {
        return Ok(null(&EVALUATE.result_type()));
    };

    let mut metric_params =
        metric::MetricParams { threshold: options.number(THRESHOLD), ..metric::MetricParams::for_objective(objective) };
    let Alignment { targets, predictions_per_row, columns_by_model } = if objective.is_classifier() {
        align_labels(&groups, &LabelColumn::read(target, "target", &rows)?, options, &mut metric_params)?
    } else {
        let predictions_per_row = groups[0].model.data.n_outputs();
        let targets = match objective {
            ObjectiveKind::Cox => usable.survival_targets(target, options)?,
            _ => usable.numbers(target, "target")?,
        };
        Alignment {
            targets,
            predictions_per_row,
            columns_by_model: vec![(0..predictions_per_row).collect(); groups.len()],
        }
    };

    let feature_columns = FeatureColumns::from_columns(&arguments.features)?;
    let predict = |ModelRows { model, indices }: &ModelRows| {
        check_cancelled(monitor)?;
        let model_rows = usable.rows_at(indices);
        let (inputs, rows) = (feature_columns.inputs(model)?, Rows::Indices(&model_rows));
        inputs.check_unseen(options, &rows)?;
        inputs.report_unusual(&rows, monitor);
        let predictions = scores_to_predictions(&model.data, &raw_scores(&inputs, options, &rows)?);
        // As a regression, a classifier of 0 and 1 predicts the probability of a 1, which is the target's mean.
        let is_regression = model.data.is_inferred_classifier && !objective.is_classifier();
        Ok(if is_regression { predictions.chunks(2).map(|row| row[1]).collect() } else { predictions })
    };
    let predictions_by_model: Vec<_> = groups.par_iter().map(predict).collect::<Result<_>>()?;
    let mut all_predictions = vec![0.0; rows.len() * predictions_per_row];
    for ((group, columns), predictions) in groups.iter().zip(columns_by_model).zip(predictions_by_model) {
        for (index, row) in group.indices.iter().zip(predictions.chunks(columns.len())) {
            columns
                .iter()
                .zip(row)
                .for_each(|(column, value)| all_predictions[index * predictions_per_row + column] += value);
        }
    }

    let mut metrics = Metric::for_objective(objective, predictions_per_row);
    let is_also_regression = objective.is_classifier()
        && FeatureType::of(target.value_type()) == Some(FeatureType::Number)
        && groups.iter().all(|group| group.model.data.is_inferred_classifier);
    if is_also_regression {
        metrics.extend(Metric::REGRESSION);
    }
    let metric_rows = usable.metric_rows(&targets, &all_predictions, predictions_per_row);
    let values: Vec<_> =
        metrics.iter().map(|metric| metric.evaluate(&metric_rows, &metric_params)).collect::<Result<_>>()?;
    table(vec![("metric", texts(metrics.iter().map(|metric| metric.name()))), ("value", floats(values))])
}

/// The targets, and the layout of one matrix that holds the predictions of all the models.
struct Alignment {
    /// Each usable row's target. For classifiers, that is the column of its label.
    targets: Vec<f64>,
    /// The number of columns in the matrix.
    predictions_per_row: usize,
    /// For each model, the column of each of its predictions.
    columns_by_model: Vec<Vec<usize>>,
}

/// Gives a column to every label of any model or of the target, and sets the positive label in `metric_params`.
fn align_labels(
    groups: &[ModelRows],
    target: &LabelColumn,
    options: &CheckedOptions,
    metric_params: &mut metric::MetricParams,
) -> Result<Alignment> {
    let model_labels = |group: &ModelRows| group.model.data.labels.iter().map(|label| target.respell(label)).collect();
    let labels_by_model: Vec<Vec<String>> = groups.iter().map(model_labels).collect();
    let mut labels = merge_labels(labels_by_model.clone());
    metric_params.positive_label = positive_label_index(target.label_option(options), &labels)?;
    let columns_by_model = labels_by_model
        .iter()
        .map(|model_labels| model_labels.iter().map(|label| find_or_append(label, &mut labels)).collect())
        .collect();
    let targets = target.encode_as_target(&mut labels)?;
    check_threshold(metric_params, &labels)?;
    Ok(Alignment { targets, predictions_per_row: labels.len(), columns_by_model })
}

/// Returns the objective that all the models share, or `None` if there is no model. It fails if their objectives
/// differ, or if an option does not suit the objective.
///
/// A classifier that was inferred from a target of 0 and 1 counts as a regression if another model is one, or if the
/// target holds other numbers.
fn shared_objective<'a>(
    groups: &[ModelRows<'a>],
    target: &Column,
    rows: &Rows,
    options: &CheckedOptions,
) -> Result<Option<&'a ObjectiveKind>> {
    static REGRESSION: ObjectiveKind = ObjectiveKind::SquaredError;
    let models = || groups.iter().map(|group| &group.model.data);
    let is_other_number = |&value: &f64| value != 0.0 && value != 1.0 && !value.is_nan();
    let treat_as_regression = models().any(|data| data.is_inferred_classifier)
        && (models().any(|data| data.objective == REGRESSION)
            || ColumnReader::new(target, "target")?.numbers(rows).iter().any(is_other_number));
    let mut objectives = models()
        .map(|data| if treat_as_regression && data.is_inferred_classifier { &REGRESSION } else { &data.objective });
    let Some(first) = objectives.next() else { return Ok(None) };
    let name = first.name();
    for other in objectives {
        ensure!(
            other.name() == name
                && metric::MetricParams::for_objective(other) == metric::MetricParams::for_objective(first),
            Model,
            "the models of one group must share an objective, with its quantiles, power or formula, \
             but here are {name} and {}. Group by the column that they come from.",
            other.name()
        );
    }
    let specific_options = [
        (THRESHOLD, *first == ObjectiveKind::LogLoss),
        (POSITIVE_LABEL, first.is_classifier()),
        (LIST, *first == ObjectiveKind::LambdaRank),
        (EVENT, *first == ObjectiveKind::Cox),
    ];
    for (option, applies) in specific_options {
        let (option, is_set) = (option.name(), options.has(option));
        ensure!(applies || !is_set, Option, "option '{option}' changes no metric of a {name} model. Leave it out.");
    }
    Ok(Some(first))
}
