//! `dependence`: every row is scored with one feature set to each value of a grid, and the predictions are averaged.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray, new_null_array};
use arrow_schema::DataType::{Float64, Int64, Utf8View};
use gbm_base::data::{Categories, Input, Rows, Source, factorize};
use gbm_base::error::{shortened, suggestion};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::math::key_of;
use gbm_base::numeric::{ExactSum, Merge, tasks};
use gbm_base::{Monitor, Result, Value, ensure, error};
use gbm_model::model::ModelData;
use gbm_model::model::describe::text_of;
use gbm_model::options::Settings;
use gbm_model::options::declared::*;
use gbm_model::predict::{Frame, Inputs, predict_values};
use gbm_tree::binning::CategoryCounts;
use rayon::prelude::*;

use super::Parameter::{Features, Model};
use super::judged::Judged;
use super::models::Models;
use super::results::{counts, list_type, numbers, one_list, struct_type, structs};
use super::{Arguments, Body, Function};

/// The rows that go through the whole grid together, while their columns are in a cache.
const BLOCK: usize = 4_096;

pub(super) const DEPENDENCE: Function = Function {
    name: "dependence",
    description: "Partial dependence: the mean prediction over the rows of a group, \
                  as one feature is set to each of its values in turn.",
    parameters: &[Model, Features],
    options: &[VARYING, &[WEIGHT], OUTPUT, LINK, SCORING],
    result_type: || {
        list_type(struct_type(&[("value", Utf8View), ("number", Float64), ("prediction", Float64), ("rows", Int64)]))
    },
    check_text: None,
    body: Body::Aggregate(aggregate),
};

/// A value of the feature, and the rows that have it or are nearest to it.
type Point = (Value, usize);

fn aggregate(arguments: Arguments, settings: &Settings, rows: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let (model, nothing) = (&arguments.values[0], || Ok(new_null_array(&DEPENDENCE.result_type(), 1)));
    if rows == 0 {
        return nothing();
    }
    let name =
        settings.text(FEATURE).ok_or_else(|| error!(Option, "the option 'feature' must name the feature to vary."))?;
    let (models, frame) = (Models::read(model)?, Frame::new(&arguments.features)?);
    let needed: Vec<_> = [model].into_iter().chain(settings.column(SCORE_OFFSET)).collect();
    let judged = Judged::with_zero_exposure(rows, &needed, settings)?;
    let (rows, mut shares) = (judged.rows(), Vec::new());
    for (model, indices) in models.shares(&rows) {
        shares.push((find(&model.data, name)?, frame.inputs(model)?, indices));
    }
    let is_category = shares.iter().any(|(at, inputs, _)| inputs.model.data.features[*at].categories.is_some());
    let points = settings.count(GRID_POINTS).unwrap_or(20);
    let grid = match shares.first().map(|(at, inputs, _)| inputs.input(*at)) {
        Some(Input::Column(source)) => grid(source, &rows, is_category, points),
        Some(_) => vec![(Value::NULL, rows.len())],
        None => return nothing(),
    };

    let mut sums = vec![ExactSum::default(); grid.len()];
    for (feature, inputs, indices) in &shares {
        let varied: Vec<Inputs> = grid.iter().map(|(value, _)| inputs.with(*feature, Input::constant(value))).collect();
        let sum = |indices: &[usize]| -> Result<_> {
            let mut sums = vec![ExactSum::default(); grid.len()];
            for indices in indices.chunks(BLOCK) {
                let picked: Vec<_> = indices.iter().map(|&index| rows.get(index) as u32).collect();
                let rows = Rows::of_picked(&picked);
                inputs.check_unseen(settings, &rows)?;
                inputs.report_unusual(&rows, monitor);
                for (inputs, sum) in varied.iter().zip(&mut sums) {
                    check_cancelled(monitor)?;
                    let predictions = tasks::alone(|| predict_values(inputs, settings, &rows))?;
                    predictions.into_iter().zip(indices).for_each(|(own, &index)| sum.add(judged.weight(index) * own));
                }
            }
            Ok(sums)
        };
        let size = indices.len().div_ceil(4 * tasks::threads()).next_multiple_of(512);
        for part in tasks::map(indices.chunks(size), usize::MAX, sum) {
            sums.merge(part?);
        }
    }
    let weight = judged.total_weight();
    let fields: Vec<(_, ArrayRef)> = vec![
        ("value", Arc::new(grid.iter().map(|point| text_of(&point.0)).collect::<StringViewArray>())),
        ("number", numbers(grid.iter().map(|point| if is_category { f64::NAN } else { point.0.number() }).collect())),
        ("prediction", numbers(sums.iter().map(|sum| sum.value() / weight).collect())),
        ("rows", counts(grid.iter().map(|point| point.1))),
    ];
    one_list(structs(fields, None)?)
}

fn find(data: &ModelData, name: &str) -> Result<usize> {
    let (features, shown) = (&data.features, shortened(name));
    let found = features.iter().position(|feature| feature.name == name).ok_or_else(|| {
        let advice = suggestion(name, features.iter().map(|feature| feature.name.as_str()));
        error!(Option, "option 'feature' names '{shown}', which is not a feature of the model. {advice}")
    })?;
    ensure!(
        !features[found].is_bag(),
        Option,
        "option 'feature' names '{shown}', whose words or tags make no grid. Use reasons to see those that count."
    );
    Ok(found)
}

/// At most `points` of the values on `rows`. NULL comes last, if any row lacks a value.
fn grid(source: &Source, rows: &Rows, is_category: bool, points: usize) -> Vec<Point> {
    let (mut grid, missing);
    if is_category {
        let (categories, codes) = factorize(source, rows);
        let CategoryCounts { categories, rows: counts } = CategoryCounts::new(categories, &codes);
        let mut codes: Vec<usize> = (0..categories.len()).collect();
        codes.sort_by_key(|&code| Reverse(counts[code]));
        let point = |code: usize| match &categories {
            Categories::Text(values) => (values[code].as_str().into(), counts[code]),
            Categories::Numbers(values) => (source.value_of(values[code]), counts[code]),
        };
        missing = counts[categories.len()];
        grid = Vec::from_iter(codes.into_iter().take(points - usize::from(missing > 0)).map(point));
    } else {
        let mut values = source.numbers(rows);
        values.retain(|value| !value.is_nan());
        values.par_sort_unstable_by_key(|&value| key_of(value));
        missing = rows.len() - values.len();
        let chosen = spread(&values, points - usize::from(missing > 0));
        grid = chosen.into_iter().map(|(value, rows)| (source.value_of(value), rows)).collect();
    }
    grid.extend((missing > 0).then_some((Value::NULL, missing)));
    grid
}

/// All the distinct values if they are few, and otherwise the middle ones of equal parts. Each has its nearest rows.
fn spread(sorted: &[f64], points: usize) -> Vec<(f64, usize)> {
    let mut chosen: Vec<f64> = sorted.chunk_by(f64::eq).take(points + 1).map(|same| same[0]).collect();
    if chosen.len() > points {
        chosen = (0..points).map(|part| sorted[(2 * part + 1) * sorted.len() / (2 * points)]).collect();
        chosen.dedup();
    }
    let mut below = 0;
    let with_rows = |(index, &value): (usize, &f64)| {
        let is_nearer = |next: &f64, own: f64| own <= value || (own < *next && own <= value.midpoint(*next));
        let through = sorted.partition_point(|&own| chosen.get(index + 1).is_none_or(|next| is_nearer(next, own)));
        (value, through - std::mem::replace(&mut below, through))
    };
    chosen.iter().enumerate().map(with_rows).collect()
}
