//! Prevents a `COPY` with no model from overwriting a file that has one. Training returns no model if it has no rows.

use std::sync::Arc;

use arrow_gbm::Model;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::file::reader::ChunkReader;

/// Returns whether a batch has a binary value that is not NULL.
pub(super) fn has_binary_value(batch: &RecordBatch) -> bool {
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
            return exec_err!(
                "the query gave no model, so {path} keeps the one that it has. Training gives none when no row is \
                 usable. To replace it all the same, delete it first"
            );
        }
    }
    Ok(())
}

/// Returns whether a Parquet file holds a model. Only the first batch that has a binary value is checked.
fn holds_model(file: impl ChunkReader + 'static) -> Result<bool> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let fields = builder.schema().fields().iter().enumerate();
    let binary_columns = fields.filter(|(_, field)| field.data_type().is_binary()).map(|(position, _)| position);
    let projection = ProjectionMask::roots(builder.parquet_schema(), binary_columns);
    for batch in builder.with_projection(projection).with_batch_size(16).build()? {
        let batch = batch?;
        if has_binary_value(&batch) {
            let columns = batch.columns().iter().map(|column| cast(column, &DataType::BinaryView));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            return Ok(columns.iter().any(|column| column.as_binary_view().iter().flatten().any(Model::is_model)));
        }
    }
    Ok(false)
}
