//! Runs a scalar function with one model that is already decoded. A few rows are scored without any other thread.

use arrow_array::{ArrayRef, new_empty_array};
use gbm_base::data::{Rows, row_count};
use gbm_base::monitor::MIN_ROWS_TO_WARN;
use gbm_base::numeric::{scalar_calls, tasks};
use gbm_base::threads::{catch_panics, catch_panics_fork_safe};
use gbm_base::{Column, Monitor, Result, ensure, error};
use gbm_model::predict::{FeatureColumns, Records};
use gbm_model::{Model, Options};

use super::batch::{Batch, FeatureValues};
use super::function::{Body, Function};

/// Fewer rows than this are scored on the caller's thread.
const MIN_ROWS_FOR_THREADS: usize = 512;

/// Scores columns. The options must be constant, apart from the per-row ones.
pub(crate) fn score_columns(
    function: &Function,
    model: &Model,
    features: &[Column],
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let n_rows = row_count(features.iter().chain(options.columns().map(|(_, column)| column)))?;
    let features: Vec<Column> = features.iter().cloned().map(Column::with_embeddings).collect();
    score(function, model, FeatureValues::Columns(&FeatureColumns::from_columns(&features)?), n_rows, options, monitor)
}

/// Scores records that were gathered for `model`. The options must be constant, apart from the per-row ones.
pub(crate) fn score_records(
    function: &Function,
    model: &Model,
    records: &Records,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let n_rows = records.rows();
    for (name, column) in options.columns() {
        let count = column.len();
        ensure!(count == 1 || count == n_rows, Data, "option '{name}' has {count} values, but there are {n_rows} rows");
    }
    score(function, model, FeatureValues::Records(records), n_rows, options, monitor)
}

fn score(
    function: &Function,
    model: &Model,
    features: FeatureValues,
    n_rows: usize,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<ArrayRef> {
    let Body::Scalar(run) = function.body else { return Err(error!(Internal, "{} scores no rows", function.name)) };
    let batch = Batch {
        model,
        options: &options.check(function.options)?,
        rows: Rows::Range(0..n_rows),
        values: &[],
        monitor,
        features,
        checks_inputs: n_rows >= MIN_ROWS_TO_WARN,
    };
    match (n_rows, features) {
        (0, FeatureValues::Records(_)) => Ok(new_empty_array(&function.result_type())),
        (..MIN_ROWS_FOR_THREADS, _) => catch_panics(|| tasks::single_threaded(|| run(&batch))),
        _ => catch_panics_fork_safe(|| {
            let _running = scalar_calls::RunningCall::begin();
            run(&batch)
        }),
    }
}
