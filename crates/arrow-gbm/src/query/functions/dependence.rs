//! `dependence`: the partial dependence of the prediction on one feature.
//!
//! Every row is scored with that feature set to each value of a grid in turn, and the predictions are averaged.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::data::{Categories, ColumnReader, FeatureInput, Rows, factorize};
use gbm_base::error::{shorten, suggest_name};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::math::to_sort_key;
use gbm_base::numeric::{ExactSum, Merge, tasks};
use gbm_base::{Monitor, Result, Value, ensure, error};
use gbm_model::model::ModelData;
use gbm_model::model::describe::format_value;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::*;
use gbm_model::predict::{FeatureColumns, ScoringInputs, predict_values};
use gbm_tree::binning::CategoryCounts;
use rayon::prelude::*;

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Features, Model};
use crate::query::function::{Body, Function};
use crate::query::inputs::usable_rows::UsableRows;
use crate::query::models::{ModelColumn, ModelRows};
use crate::query::results::{counts, list_type, null, numbers, struct_type, table};

const DEFAULT_GRID_POINTS: usize = 20;
/// This many rows go through the whole grid together, while their columns are in the processor's cache.
const BLOCK_ROWS: usize = 4_096;
/// Each thread gets about this many tasks, whose numbers of rows are multiples of [`TASK_ROWS_MULTIPLE`].
const TASKS_PER_THREAD: usize = 4;
const TASK_ROWS_MULTIPLE: usize = 512;

pub(crate) const DEPENDENCE: Function = Function {
    name: "dependence",
    description: "Partial dependence: the mean prediction over the rows of a group, \
                  as one feature is set to each of its values in turn.",
    parameters: &[Model, Features],
    options: &[VARYING, &[WEIGHT], OUTPUT, LINK, SCORING],
    result_type: || {
        list_type(struct_type(&[("value", Utf8View), ("number", Float64), ("prediction", Float64), ("rows", Int64)]))
    },
    check_text: None,
    body: Body::Aggregate(dependence),
};

struct GridPoint {
    value: Value,
    /// The number of rows that have this value, or are nearer to it than to any other point.
    n_rows: usize,
}

/// One of the group's models, with its rows.
struct ModelInputs<'a> {
    inputs: ScoringInputs<'a>,
    /// The model's index of the feature that is varied.
    feature: usize,
    /// The indices of the model's rows among the usable rows.
    indices: Vec<usize>,
}

fn dependence(
    arguments: Arguments,
    options: &CheckedOptions,
    n_rows: usize,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    if n_rows == 0 {
        return Ok(null(&DEPENDENCE.result_type()));
    }
    let name =
        options.text(FEATURE).ok_or_else(|| error!(Option, "the option 'feature' must name the feature to vary."))?;
    let model_column = &arguments.values[0];
    let (models, feature_columns) =
        (ModelColumn::read(model_column)?, FeatureColumns::from_columns(&arguments.features)?);
    let required: Vec<_> = [model_column].into_iter().chain(options.column(SCORE_OFFSET)).collect();
    let usable = UsableRows::select_with_zero_exposure(n_rows, &required, options)?;
    let rows = usable.rows();
    let mut groups = Vec::new();
    for ModelRows { model, indices } in models.group_rows(&rows) {
        groups.push(ModelInputs {
            feature: find_feature(&model.data, name)?,
            inputs: feature_columns.inputs(model)?,
            indices,
        });
    }
    let is_categorical =
        groups.iter().any(|group| group.inputs.model.data.features[group.feature].categories.is_some());
    let max_points = options.count(GRID_POINTS).unwrap_or(DEFAULT_GRID_POINTS);
    let grid = match groups.first().map(|group| group.inputs.input(group.feature)) {
        Some(FeatureInput::Column(reader)) => build_grid(reader, &rows, is_categorical, max_points),
        Some(_) => vec![GridPoint { value: Value::NULL, n_rows: rows.len() }],
        None => return Ok(null(&DEPENDENCE.result_type())),
    };

    let mut sums = vec![ExactSum::default(); grid.len()];
    for ModelInputs { inputs, feature, indices } in &groups {
        let inputs_by_point: Vec<ScoringInputs> =
            grid.iter().map(|point| inputs.with_input(*feature, FeatureInput::constant(&point.value))).collect();
        let sum_predictions = |indices: &[usize]| -> Result<_> {
            let mut sums = vec![ExactSum::default(); grid.len()];
            for indices in indices.chunks(BLOCK_ROWS) {
                let block_rows = usable.rows_at(indices);
                let rows = Rows::from_indices(&block_rows);
                inputs.check_unseen(options, &rows)?;
                inputs.report_unusual(&rows, monitor);
                for (inputs, sum) in inputs_by_point.iter().zip(&mut sums) {
                    check_cancelled(monitor)?;
                    let predictions = tasks::single_threaded(|| predict_values(inputs, options, &rows))?;
                    for (prediction, &index) in predictions.into_iter().zip(indices) {
                        sum.add(usable.weight(index) * prediction);
                    }
                }
            }
            Ok(sums)
        };
        let task_rows =
            indices.len().div_ceil(TASKS_PER_THREAD * tasks::available_threads()).next_multiple_of(TASK_ROWS_MULTIPLE);
        for task_sums in tasks::map(indices.chunks(task_rows), usize::MAX, sum_predictions) {
            sums.merge(task_sums?);
        }
    }
    let total_weight = usable.total_weight();
    let number = |point: &GridPoint| if is_categorical { f64::NAN } else { point.value.number() };
    table(vec![
        ("value", Arc::new(grid.iter().map(|point| format_value(&point.value)).collect::<StringViewArray>())),
        ("number", numbers(grid.iter().map(number).collect())),
        ("prediction", numbers(sums.iter().map(|sum| sum.value() / total_weight).collect())),
        ("rows", counts(grid.iter().map(|point| point.n_rows))),
    ])
}

/// Returns the model's index of the feature to vary, which must not be free text or tags.
fn find_feature(data: &ModelData, name: &str) -> Result<usize> {
    let (features, shown) = (&data.features, shorten(name));
    let index = features.iter().position(|feature| feature.name == name).ok_or_else(|| {
        let advice = suggest_name(name, features.iter().map(|feature| feature.name.as_str()));
        error!(Option, "option 'feature' names '{shown}', which is not a feature of the model. {advice}")
    })?;
    ensure!(
        !features[index].has_tokens(),
        Option,
        "option 'feature' names '{shown}', whose words, tags or keys make no grid. Use reasons to see those that count."
    );
    Ok(index)
}

/// Chooses at most `max_points` of the feature's values on `rows`: the most frequent categories, or evenly spaced
/// quantiles. If any row lacks a value, the last point is NULL.
fn build_grid(reader: &ColumnReader, rows: &Rows, is_categorical: bool, max_points: usize) -> Vec<GridPoint> {
    let (mut grid, n_missing);
    if is_categorical {
        let (categories, codes) = factorize(reader, rows);
        let CategoryCounts { categories, rows: counts } = CategoryCounts::count(categories, &codes);
        let mut codes: Vec<usize> = (0..categories.len()).collect();
        codes.sort_by_key(|&code| Reverse(counts[code]));
        let point = |code: usize| {
            let value = match &categories {
                Categories::Text(values) => values[code].as_str().into(),
                Categories::Numbers(values) => reader.to_value(values[code]),
            };
            GridPoint { value, n_rows: counts[code] }
        };
        n_missing = counts[categories.len()];
        grid = Vec::from_iter(codes.into_iter().take(max_points - usize::from(n_missing > 0)).map(point));
    } else {
        let mut values = reader.numbers(rows);
        values.retain(|value| !value.is_nan());
        values.par_sort_unstable_by_key(|&value| to_sort_key(value));
        n_missing = rows.len() - values.len();
        let points = quantile_points(&values, max_points - usize::from(n_missing > 0));
        grid = points.into_iter().map(|(value, n_rows)| GridPoint { value: reader.to_value(value), n_rows }).collect();
    }
    grid.extend((n_missing > 0).then_some(GridPoint { value: Value::NULL, n_rows: n_missing }));
    grid
}

/// Returns all the distinct values if there are at most `max_points`, and otherwise the medians of that many equal
/// parts. Each point comes with the number of values that are nearest to it.
fn quantile_points(sorted: &[f64], max_points: usize) -> Vec<(f64, usize)> {
    let mut points: Vec<f64> = sorted.chunk_by(f64::eq).take(max_points + 1).map(|equal| equal[0]).collect();
    if points.len() > max_points {
        points = (0..max_points).map(|part| sorted[(2 * part + 1) * sorted.len() / (2 * max_points)]).collect();
        points.dedup();
    }
    let mut start = 0;
    let with_count = |(index, &point): (usize, &f64)| {
        let is_nearer_than = |next: f64, value: f64| value <= point || (value < next && value <= point.midpoint(next));
        let next = points.get(index + 1);
        let end = sorted.partition_point(|&value| next.is_none_or(|&next| is_nearer_than(next, value)));
        (point, end - std::mem::replace(&mut start, end))
    };
    points.iter().enumerate().map(with_count).collect()
}
