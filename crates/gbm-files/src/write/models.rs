//! Prevents a query with no model from replacing a file or a table that has one. Training gives none if it has no rows.

use std::sync::Arc;

use arrow_gbm::Model;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::file::reader::ChunkReader;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

/// Returns whether a table has a column that could hold models.
pub fn has_binary_column(columns: &Schema) -> bool {
    columns.fields().iter().any(|field| field.data_type().is_binary())
}

/// Returns whether a batch has a binary value that is not NULL.
pub fn has_binary_value(batch: &RecordBatch) -> bool {
    batch.columns().iter().any(|column| column.data_type().is_binary() && column.null_count() < column.len())
}

/// Fails if one of the files that are about to be replaced holds a model.
pub(super) async fn check_no_model_is_lost(
    store: &Arc<dyn ObjectStore>,
    old_files: &[ObjectMeta],
    path: &str,
) -> Result<()> {
    for file in old_files.iter().filter(|file| file.size > 0) {
        let contents = store.get(&file.location).await?;
        let has_model = match contents.payload {
            GetResultPayload::File(local, _) => holds_model(local),
            GetResultPayload::Stream(_) => holds_model(contents.bytes().await?),
        };
        // A file that cannot be read as Parquet is taken to hold no model.
        if has_model.unwrap_or(false) {
            return lost_model_error(path, "delete");
        }
    }
    Ok(())
}

/// Fails if a table that is about to be replaced holds a model. Only the first batch that has a binary value is
/// checked.
pub async fn check_table_keeps_model(table: &dyn TableProvider, name: &str, state: &SessionState) -> Result<()> {
    let binary_columns = binary_positions(&table.schema());
    if binary_columns.is_empty() {
        return Ok(());
    }
    let mut batches = execute_stream(table.scan(state, Some(&binary_columns), &[], None).await?, state.task_ctx())?;
    while let Some(batch) = batches.try_next().await? {
        if has_binary_value(&batch) {
            return if has_model(&batch)? { lost_model_error(&format!("the table {name}"), "drop") } else { Ok(()) };
        }
    }
    Ok(())
}

fn lost_model_error(holder: &str, removal: &str) -> Result<()> {
    exec_err!(
        "the query gave no model, so {holder} keeps the one that it has. Training gives none when no row is usable. \
         To replace it all the same, {removal} it first"
    )
}

fn binary_positions(columns: &Schema) -> Vec<usize> {
    (0..columns.fields().len()).filter(|&position| columns.field(position).data_type().is_binary()).collect()
}

/// Returns whether a batch of binary columns has a model.
fn has_model(batch: &RecordBatch) -> Result<bool> {
    let columns = batch.columns().iter().map(|column| cast(column, &DataType::BinaryView));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(columns.iter().any(|column| column.as_binary_view().iter().flatten().any(Model::is_model)))
}

/// Returns whether a Parquet file holds a model. Only the first batch that has a binary value is checked.
fn holds_model(file: impl ChunkReader + 'static) -> Result<bool> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let projection = ProjectionMask::roots(builder.parquet_schema(), binary_positions(builder.schema()));
    for batch in builder.with_projection(projection).with_batch_size(16).build()? {
        let batch = batch?;
        if has_binary_value(&batch) {
            return has_model(&batch);
        }
    }
    Ok(false)
}
