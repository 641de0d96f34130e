//! Holds rows in a temporary file, so that whatever produces them can finish before they are used.

use std::io::Seek;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::Result;
use futures::{Stream, TryStreamExt};

use super::change::SpooledRows;

/// Reads a stream to its end. Its batches must have the types of `schema`.
pub async fn spool(
    schema: &SchemaRef,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
) -> Result<SpooledRows> {
    let mut writer = StreamWriter::try_new_buffered(tempfile::tempfile()?, schema)?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
    }
    let mut file = writer.into_inner()?.into_inner().map_err(|error| error.into_error())?;
    file.rewind()?;
    Ok(Box::new(StreamReader::try_new_buffered(file, None)?))
}
