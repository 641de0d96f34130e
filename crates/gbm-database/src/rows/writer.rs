//! Turns batches of rows into segments.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use gbm_postgres_types::{SqlState, sql_error, strict_cast};

use super::buffers::{unseen_bytes, without_unused_bytes};
use super::segment::Segment;
use crate::folder::data_file::{DataFile, DataFolder, ROWS_EXTENSION};

/// A segment ends at about this size. Changing one row writes its whole segment again.
const SEGMENT_BYTES: usize = 16 << 20;
/// Consecutive batches are joined until they have this many rows or bytes, since each batch has a cost in every query.
const MIN_BATCH_ROWS: usize = 2_048;
const MIN_BATCH_BYTES: usize = 256 << 10;

/// Writes the rows of one table. Dropping it deletes or frees all that it has written.
pub struct SegmentWriter<'a> {
    columns: SchemaRef,
    /// Without a folder, the rows stay in memory.
    folder: Option<&'a DataFolder>,
    /// The memory of the open segment.
    reservation: MemoryReservation,
    counted_buffers: HashSet<usize>,
    segments: Vec<Arc<Segment>>,
    open: OpenSegment,
    /// Batches that wait to be joined.
    small_batches: Vec<RecordBatch>,
}

#[derive(Default)]
struct OpenSegment {
    rows: usize,
    bytes: usize,
    batches: Vec<RecordBatch>,
    file: Option<(DataFile, StreamWriter<BufWriter<File>>)>,
}

impl<'a> SegmentWriter<'a> {
    pub(crate) fn new(columns: SchemaRef, folder: Option<&'a DataFolder>, pool: &Arc<dyn MemoryPool>) -> Self {
        Self {
            columns,
            folder,
            reservation: MemoryConsumer::new("a table").register(pool),
            counted_buffers: HashSet::new(),
            segments: Vec::new(),
            open: OpenSegment::default(),
            small_batches: Vec::new(),
        }
    }

    /// Adds rows, whose columns are matched to the table's by position. Fails on a NULL in a column that allows none.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let mut arrays = Vec::new();
        for (array, column) in batch.columns().iter().zip(self.columns.fields()) {
            if !column.is_nullable() && array.logical_null_count() > 0 {
                let message = format!("the column {} is NOT NULL, but a row has no value in it", column.name());
                return Err(sql_error(SqlState::NOT_NULL_VIOLATION, message));
            }
            let is_same_type = array.data_type() == column.data_type();
            let array = if is_same_type { array.clone() } else { strict_cast(array, column.data_type())? };
            arrays.push(make_array(without_unused_bytes(array.to_data())));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.columns.clone(), arrays, &options)?;
        // The categories of two dictionaries might not fit in one.
        let has_dictionary = batch.columns().iter().any(|array| matches!(array.data_type(), DataType::Dictionary(..)));
        if has_dictionary || is_large(std::slice::from_ref(&batch)) {
            self.join_small_batches()?;
            return self.store(batch);
        }
        self.small_batches.push(batch);
        if is_large(&self.small_batches) { self.join_small_batches() } else { Ok(()) }
    }

    /// Adds a whole segment of the table, without copying it.
    pub fn keep(&mut self, segment: Arc<Segment>) -> Result<()> {
        self.join_small_batches()?;
        self.close_segment()?;
        self.segments.push(segment);
        Ok(())
    }

    /// Returns the table's segments.
    ///
    /// The last few are merged if they are small and of like sizes. So a table that gets one row at a time has few
    /// segments, and each row is copied only a few times.
    pub fn finish(mut self) -> Result<Vec<Arc<Segment>>> {
        self.join_small_batches()?;
        self.close_segment()?;
        let mut merged_bytes = 0;
        let is_merged = |segment: &&Arc<Segment>| {
            let is_small = merged_bytes == 0 || segment.n_bytes() <= MIN_BATCH_BYTES.max(merged_bytes);
            merged_bytes += segment.n_bytes().max(1);
            is_small && merged_bytes < SEGMENT_BYTES
        };
        let n_merged = self.segments.iter().rev().take_while(is_merged).count();
        if n_merged > 1 {
            self.counted_buffers.clear();
            for segment in self.segments.split_off(self.segments.len() - n_merged) {
                segment.batches(&self.columns)?.iter().try_for_each(|batch| self.write(batch))?;
            }
            self.join_small_batches()?;
            self.close_segment()?;
        }
        Ok(self.segments)
    }

    fn join_small_batches(&mut self) -> Result<()> {
        match &std::mem::take(&mut self.small_batches)[..] {
            [] => Ok(()),
            batches => self.store(concat_batches(&self.columns, batches)?),
        }
    }

    fn store(&mut self, batch: RecordBatch) -> Result<()> {
        self.open.rows += batch.num_rows();
        if let Some(folder) = self.folder {
            if self.open.file.is_none() {
                let (file, handle) = folder.create(ROWS_EXTENSION)?;
                self.open.file = Some((file, StreamWriter::try_new_buffered(handle, &self.columns)?));
            }
            let (_, writer) = self.open.file.as_mut().expect("the file is open");
            writer.write(&batch).map_err(|cause| folder.write_error(cause))?;
            self.open.bytes = writer.get_ref().get_ref().metadata()?.len() as usize;
        } else {
            let count = |array: &ArrayRef| unseen_bytes(&array.to_data(), &mut self.counted_buffers);
            self.reservation.try_grow(batch.columns().iter().map(count).sum())?;
            self.open.bytes = self.reservation.size();
            self.open.batches.push(batch);
        }
        if self.open.bytes >= SEGMENT_BYTES { self.close_segment() } else { Ok(()) }
    }

    fn close_segment(&mut self) -> Result<()> {
        let OpenSegment { rows, batches, file, .. } = std::mem::take(&mut self.open);
        self.segments.push(Arc::new(match file.zip(self.folder) {
            _ if rows == 0 => return Ok(()),
            Some(((mut file, mut writer), folder)) => {
                writer.finish().and_then(|()| writer.flush()).map_err(|cause| folder.write_error(cause))?;
                file.bytes = writer.get_ref().get_ref().metadata()?.len();
                Segment::in_file(file, rows)
            }
            None => Segment::in_memory(batches, self.reservation.take()),
        }));
        Ok(())
    }
}

fn is_large(batches: &[RecordBatch]) -> bool {
    batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= MIN_BATCH_ROWS
        || batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() >= MIN_BATCH_BYTES
}
