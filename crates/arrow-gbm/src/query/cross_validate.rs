//! `cross_validate`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringViewArray, new_null_array};
use arrow_schema::DataType;

use super::Parameter::{Features, Target};
use super::results::{list_type, lists, struct_type, structs};
use super::train::init_model;
use super::{Arguments, Body, Function};
use crate::data::Dataset;
use crate::data::Source;
use crate::error::ensure;
use crate::metric::{Metric, Scored};
use crate::options::Settings;
use crate::options::declared::*;
use crate::predict::{self, Frame};
use crate::train::{self, Job, Prepared};
use crate::{Monitor, Result, limits};

pub(super) const CROSS_VALIDATE: Function = Function {
    name: "cross_validate",
    description: "For each fold of the rows, the metrics of a model trained on the other folds.",
    parameters: &[Target, Features],
    options: &[LOSS, SIZE, REGULARISATION, STOPPING, STRUCTURE, PER_ROW, RESOURCES, FOLDING],
    result_type,
    check_text: None,
    body: Body::Aggregate(aggregate),
};

fn result_type() -> DataType {
    list_type(struct_type(&[("fold", DataType::Int64), ("metric", DataType::Utf8View), ("value", DataType::Float64)]))
}

/// A fold's number, a metric, and its value there.
type Entry = (i64, Metric, Option<f64>);

fn aggregate(arguments: &Arguments, settings: &Settings, _: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let init = init_model(settings)?;
    let (target, features) = (&arguments.values[0], &arguments.features[..]);
    let job = Job { target, features, settings, init: init.as_deref(), loss: None, monitor };
    let entries = job.on_threads(|| job.prepare()?.map_or(Ok(Vec::new()), |(job, dataset)| entries(&job, dataset)))?;
    if entries.is_empty() {
        return Ok(new_null_array(&result_type(), 1));
    }
    let fields: Vec<(&str, ArrayRef)> = vec![
        ("fold", Arc::new(Int64Array::from_iter_values(entries.iter().map(|entry| entry.0)))),
        ("metric", Arc::new(StringViewArray::from_iter_values(entries.iter().map(|entry| entry.1.name())))),
        ("value", Arc::new(entries.iter().map(|entry| entry.2).collect::<Float64Array>())),
    ];
    lists(structs(fields, None)?, [entries.len()], None)
}

fn entries(prepared: &Prepared, mut dataset: Dataset) -> Result<Vec<Entry>> {
    let Prepared { job, task, .. } = prepared;
    let folds = folds(prepared, &mut dataset)?;
    let mut numbers: Vec<i64> = folds.iter().flatten().copied().collect();
    numbers.sort_unstable();
    numbers.dedup();
    let limit = limits::FOLDS;
    ensure!(numbers.len() <= limit, Limit, "{} folds are past the limit of {limit}", numbers.len());

    let mut metrics = Metric::suited(&task.objective, task.labels.len());
    let chosen = job.settings.text(METRIC).map(Metric::parse).transpose()?;
    metrics.extend(chosen.filter(|metric| !metrics.contains(metric)));
    let (frame, mut entries) = (Frame::new(job.features)?, Vec::new());
    for fold in numbers {
        let Some(model) = prepared.fit(dataset.subset(|row| folds[row] != Some(fold)))? else { continue };
        let (data, test) = (&model.data, dataset.subset(|row| folds[row] == Some(fold)));
        let predictions = predict::of_dataset(&frame.inputs(&model)?, &test);
        // `class_weight` is a way to train, and no part of how the result is judged.
        let weight = job.settings.column(WEIGHT).map(|column| Source::numeric(column, "weight")).transpose()?;
        let weight = weight.map(|source| source.numbers(&test.rows()));
        let (weight, group) = (weight.as_deref(), test.group.as_deref());
        let scored = Scored { target: &test.target, predictions: &predictions, width: data.width(), weight, group };
        for &metric in &metrics {
            entries.push((fold, metric, metric.of_model(&data.objective, &scored)?));
        }
    }
    Ok(entries)
}

/// The fold of each row. A row in none is always trained on.
fn folds(prepared: &Prepared, dataset: &mut Dataset) -> Result<Vec<Option<i64>>> {
    let settings = prepared.job.settings;
    let Some(column) = settings.column(FOLD) else {
        train::rank(prepared, dataset);
        let (count, seed) = (settings.count(FOLDS).unwrap_or(5), settings.count(SEED).unwrap_or(0) as u64);
        let folds = train::folds(dataset, count, prepared.task.labels.len(), seed);
        return Ok(folds.into_iter().map(|fold| Some(i64::from(fold) + 1)).collect());
    };
    let name = column.name();
    let numbers = Source::numeric(column, "fold")?.numbers(&dataset.rows());
    let whole = numbers.iter().all(|number| number.is_nan() || number.fract() == 0.0);
    ensure!(whole, Data, "fold '{name}' must hold whole numbers.");
    let folds: Vec<Option<i64>> =
        numbers.into_iter().map(|number| (!number.is_nan()).then_some(number as i64)).collect();
    let mut of_group = foldhash::HashMap::default();
    let together =
        dataset.group.iter().flatten().zip(&folds).all(|(group, fold)| of_group.entry(group).or_insert(fold) == &fold);
    ensure!(together, Data, "fold '{name}' parts rows that the option 'group' keeps together.");
    Ok(folds)
}
