//! Stores a shard's raw rows in an unnamed temporary file, which the operating system deletes when the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use parking_lot::Mutex;

use super::wire::decode;

pub struct Spool(Mutex<Contents>);

struct Contents {
    file: File,
    batches: Vec<StoredBatch>,
}

#[derive(Clone)]
struct StoredBatch {
    /// The ID of the upload that the batch belongs to.
    upload: u64,
    /// The position of the batch's first byte in the file.
    offset: u64,
    n_bytes: u64,
}

impl Spool {
    pub fn new(folder: &str) -> io::Result<Self> {
        Ok(Self(Mutex::new(Contents { file: tempfile::tempfile_in(folder)?, batches: Vec::new() })))
    }

    /// Appends one encoded batch.
    pub fn write(&self, upload: u64, batch: &[u8]) -> io::Result<()> {
        let Contents { file, batches } = &mut *self.0.lock();
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(batch)?;
        batches.push(StoredBatch { upload, offset, n_bytes: batch.len() as u64 });
        Ok(())
    }

    /// Returns the batches of `uploads`, which must be sorted. Other uploads are from discarded attempts at a task.
    pub fn read(&self, uploads: &[u64]) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<'_> {
        let mut batches = self.0.lock().batches.clone();
        batches.retain(|batch| uploads.binary_search(&batch.upload).is_ok());
        batches.into_iter().map(|batch| {
            let file = &mut self.0.lock().file;
            file.seek(SeekFrom::Start(batch.offset))?;
            decode(file.take(batch.n_bytes))
        })
    }
}
