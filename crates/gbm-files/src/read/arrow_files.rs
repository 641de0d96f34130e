//! Reads an Arrow IPC file (also called Feather) or stream, and matches its columns by name.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, RecordBatchReader, new_null_array};
use datafusion::arrow::compute::CastOptions;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::nested_struct::cast_column;
use datafusion::error::Result;
use gbm_formats::Source;

const FILE_MAGIC: [u8; 6] = *b"ARROW1";

/// Calls `emit` with each batch of the file, cast to `schema`, until `emit` returns `Break`.
pub(super) fn read(
    source: &dyn Source,
    size: u64,
    schema: &SchemaRef,
    mut emit: impl FnMut(RecordBatch) -> ControlFlow<()>,
) -> Result<()> {
    let mut magic = [0; FILE_MAGIC.len()];
    source.open(0)?.read_exact(&mut magic)?;
    let batches: Box<dyn RecordBatchReader> = match magic {
        FILE_MAGIC => Box::new(FileReader::try_new(Seekable { source, size, position: 0, bytes: None }, None)?),
        _ => Box::new(StreamReader::try_new_buffered(source.open(0)?, None)?),
    };
    for batch in batches {
        let batch = batch?;
        let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
            Some(values) => {
                cast_column(values, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })
            }
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
        let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        if emit(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?).is_break() {
            break;
        }
    }
    Ok(())
}

/// Implements `Seek` by reopening the source. That is rare: Arrow's reader jumps to the footer, and then reads the
/// batches in order.
struct Seekable<'a> {
    source: &'a dyn Source,
    size: u64,
    position: u64,
    bytes: Option<Box<dyn Read + Send + 'a>>,
}

impl Read for Seekable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = match &mut self.bytes {
            Some(bytes) => bytes,
            None => self.bytes.insert(self.source.open(self.position)?),
        };
        bytes.read(buffer).inspect(|&n_bytes| self.position += n_bytes as u64)
    }
}

impl Seek for Seekable<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::End(distance) => self.size.saturating_add_signed(distance),
            SeekFrom::Current(distance) => self.position.saturating_add_signed(distance),
        };
        if position != self.position {
            (self.position, self.bytes) = (position, None);
        }
        Ok(position)
    }
}
