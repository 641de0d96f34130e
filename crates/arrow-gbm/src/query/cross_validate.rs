//! `cross_validate`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringViewArray, new_null_array};
use arrow_schema::DataType;
use gbm_base::{Monitor, Result};
use gbm_model::options::Settings;
use gbm_model::options::declared::*;
use gbm_train::{Job, Score};

use super::Parameter::{Features, Target};
use super::results::{list_type, lists, struct_type, structs};
use super::train::init_model;
use super::{Arguments, Body, Function};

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

fn aggregate(arguments: Arguments, settings: &Settings, _: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let init = init_model(settings)?;
    let entries: Vec<Score> =
        Job::in_process(arguments.into_table(), settings, (init.as_deref(), None), monitor, |job, shard| {
            job.cross_validate(shard)
        })?;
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
