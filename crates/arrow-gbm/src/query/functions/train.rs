//! `train`: a stored model, trained on the rows of a group.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_schema::DataType;
use gbm_base::threads::catch_panics_fork_safe;
use gbm_base::{Column, Monitor, Result, ensure, limits};
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::*;
use gbm_model::{Model, Options};
use gbm_train::InMemoryJob;
use gbm_tree::Loss;

use crate::query::arguments::Arguments;
use crate::query::function::Parameter::{Features, Target};
use crate::query::function::{Body, Function};
use crate::query::models::ModelColumn;

pub(crate) const TRAIN: Function = Function {
    name: "train",
    description: "Trains a gradient boosting model on the rows of a group. It is NULL if no row is usable.",
    parameters: &[Target, Features],
    options: TRAINING,
    result_type: || DataType::BinaryView,
    check_text: None,
    body: Body::Aggregate(train),
};

fn train(arguments: Arguments, options: &CheckedOptions, _: usize, monitor: &dyn Monitor) -> Result<ArrayRef> {
    to_array(in_process(arguments.into_table(), None, options, monitor)?)
}

/// Stores a model in an array of one value, which is NULL if there is no model.
pub(crate) fn to_array(model: Option<Model>) -> Result<ArrayRef> {
    let bytes = model.map(|model| model.to_bytes());
    let (size, limit) = (bytes.as_ref().map_or(0, Vec::len), limits::MODEL_BYTES);
    ensure!(size <= limit, Limit, "a model of {size} bytes is past the limit of {limit}. Use fewer trees or leaves.");
    let mut builder =
        arrow_array::builder::BinaryViewBuilder::with_capacity(1).with_fixed_block_size(size.max(1) as u32);
    builder.append_option(bytes);
    Ok(Arc::<BinaryViewArray>::new(builder.finish()))
}

/// Decodes the option `init_model`, from which training continues.
pub(crate) fn init_model(options: &CheckedOptions) -> Result<Option<Arc<Model>>> {
    let Some(column) = options.column(INIT_MODEL) else { return Ok(None) };
    let mut models = ModelColumn::read(column)?;
    ensure!(
        models.distinct.is_empty() || (models.distinct.len() == 1 && !models.has_nulls()),
        Option,
        "'init_model' must be the same on every row of a group. Group by the column that it comes from."
    );
    Ok(models.distinct.pop())
}

/// Trains a model on columns in memory. Returns `None` if no row is usable.
pub(crate) fn train_columns(
    target: &Column,
    features: &[Column],
    loss: Option<&dyn Loss>,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<Option<Model>> {
    let options = &options.check(TRAINING)?;
    let features = features.iter().cloned().map(Column::with_embeddings).collect();
    catch_panics_fork_safe(|| in_process((target.clone(), features), loss, options, monitor))
}

fn in_process(
    (target, features): (Column, Vec<Column>),
    loss: Option<&dyn Loss>,
    options: &CheckedOptions,
    monitor: &dyn Monitor,
) -> Result<Option<Model>> {
    let init = init_model(options)?;
    InMemoryJob { target, features, options, init_model: init.as_deref(), custom_loss: loss, monitor }
        .run(gbm_train::train)
}
