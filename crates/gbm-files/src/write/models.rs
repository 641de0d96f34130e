//! Keeps a `COPY` that has no model, as training on no rows gives, from replacing a file that has one.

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

/// Whether a batch has a binary value that is not NULL.
pub(super) fn has_bytes(batch: &RecordBatch) -> bool {
    batch.columns().iter().any(|column| column.data_type().is_binary() && column.null_count() < column.len())
}

pub(super) async fn check_none_is_lost(
    store: &Arc<dyn ObjectStore>,
    old_files: &[ObjectMeta],
    place: &str,
) -> Result<()> {
    for file in old_files.iter().filter(|file| file.size > 0) {
        let contents = store.get(&file.location).await?;
        let has_model = match contents.payload {
            GetResultPayload::File(local, _) => holds_model(local),
            GetResultPayload::Stream(_) => holds_model(contents.bytes().await?),
        };
        // A file that is not Parquet holds no model.
        if has_model.unwrap_or(false) {
            return exec_err!(
                "the query gave no model, so {place} keeps the one that it has. Training gives none when no row is \
                 usable. To replace it all the same, delete it first"
            );
        }
    }
    Ok(())
}

/// Whether the first bytes in a Parquet file's binary columns include a model.
fn holds_model(file: impl ChunkReader + 'static) -> Result<bool> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let fields = builder.schema().fields().iter().enumerate();
    let binary_columns = fields.filter(|(_, field)| field.data_type().is_binary()).map(|(position, _)| position);
    let projection = ProjectionMask::roots(builder.parquet_schema(), binary_columns);
    for batch in builder.with_projection(projection).with_batch_size(16).build()? {
        let batch = batch?;
        if has_bytes(&batch) {
            let columns = batch.columns().iter().map(|column| cast(column, &DataType::BinaryView));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            return Ok(columns.iter().any(|column| column.as_binary_view().iter().flatten().any(Model::is_model)));
        }
    }
    Ok(false)
}
