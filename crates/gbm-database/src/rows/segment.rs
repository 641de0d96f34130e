//! A run of a table's rows, which never changes.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;

use super::buffers::with_exact_capacities;
use crate::folder::data_file::DataFile;

/// Some consecutive rows of a table. Dropping the segment frees its memory, or deletes its file if no table has it.
pub struct Segment {
    pub rows: usize,
    /// Unset until a file has been read.
    batches: OnceLock<Vec<RecordBatch>>,
    home: Home,
}

enum Home {
    Memory(MemoryReservation),
    File(DataFile),
}

impl Segment {
    pub(crate) fn in_memory(batches: Vec<RecordBatch>, reservation: MemoryReservation) -> Self {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Self { rows, batches: batches.into(), home: Home::Memory(reservation) }
    }

    pub(crate) fn in_file(file: DataFile, rows: usize) -> Self {
        Self { rows, batches: OnceLock::new(), home: Home::File(file) }
    }

    pub(crate) fn file(&self) -> Option<&DataFile> {
        if let Home::File(file) = &self.home { Some(file) } else { None }
    }

    pub(crate) fn n_bytes(&self) -> usize {
        match &self.home {
            Home::Memory(reservation) => reservation.size(),
            Home::File(file) => file.bytes as usize,
        }
    }

    /// Returns the rows of all of a table's segments, in order.
    pub fn all_batches(segments: &[Arc<Self>], columns: &SchemaRef) -> Result<Vec<RecordBatch>> {
        Ok(segments.iter().map(|segment| segment.batches(columns)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the rows of a table that has these `columns`. A file is mapped into memory, and is not copied.
    pub fn batches(&self, columns: &SchemaRef) -> Result<&[RecordBatch]> {
        if let (None, Some(file)) = (self.batches.get(), self.file()) {
            let batches = decode(file.contents()?, columns).map_err(|cause| file.damage_error(cause))?;
            if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != self.rows {
                return Err(file.damage_error("rows are missing"));
            }
            _ = self.batches.set(batches);
        }
        Ok(self.batches.get().expect("the rows are in memory or have been read"))
    }
}

fn decode(mut bytes: Buffer, columns: &SchemaRef) -> Result<Vec<RecordBatch>, ArrowError> {
    let (mut decoder, mut batches) = (StreamDecoder::new(), Vec::new());
    while let Some(batch) = decoder.decode(&mut bytes)? {
        let arrays = batch.columns().iter().map(|array| make_array(with_exact_capacities(array.to_data())));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        batches.push(RecordBatch::try_new_with_options(columns.clone(), arrays.collect(), &options)?);
    }
    Ok(batches)
}
