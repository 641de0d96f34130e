//! `cross_validate`: the metrics on each fold of a model trained on the other folds.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use gbm_base::{Monitor, Result};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::*;
use gbm_train::InMemoryJob;

use super::train::init_model;
use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Features, Target};
use crate::query::function::{Body, Function};
use crate::query::results::{floats, list_type, null, struct_type, table, texts};

pub(crate) const CROSS_VALIDATE: Function = Function {
    name: "cross_validate",
    description: "For each fold of the rows, the metrics of a model trained on the other folds.",
    parameters: &[Target, Features],
    options: &[LOSS, SIZE, REGULARISATION, STOPPING, STRUCTURE, PER_ROW, RESOURCES, FOLDING],
    result_type,
    check_text: None,
    body: Body::Aggregate(cross_validate),
};

fn result_type() -> DataType {
    list_type(struct_type(&[("fold", DataType::Int64), ("metric", DataType::Utf8View), ("value", DataType::Float64)]))
}

fn cross_validate(arguments: Arguments, options: &CheckedOptions, _: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    let init = init_model(options)?;
    let (target, features) = arguments.into_table();
    let job = InMemoryJob { target, features, options, init_model: init.as_deref(), custom_loss: None, monitor };
    let scores = job.run(gbm_train::cross_validate)?;
    if scores.is_empty() {
        return Ok(null(&result_type()));
    }
    table(vec![
        ("fold", Arc::new(Int64Array::from_iter_values(scores.iter().map(|score| score.fold)))),
        ("metric", texts(scores.iter().map(|score| score.metric.name()))),
        ("value", floats(scores.iter().map(|score| score.value))),
    ])
}
