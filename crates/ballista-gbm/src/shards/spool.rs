//! A shard's raw rows, in a file that has no name and so goes with its process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;

use super::wire::decode;

pub struct Spool(Mutex<Contents>);

struct Contents {
    file: File,
    /// The upload that each batch belongs to, and where the batch starts and ends.
    batches: Vec<(u64, u64, u64)>,
}

impl Spool {
    pub fn new(folder: &str) -> io::Result<Self> {
        Ok(Self(Mutex::new(Contents { file: tempfile::tempfile_in(folder)?, batches: Vec::new() })))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self, upload: u64, batch: &[u8]) -> io::Result<()> {
        let Contents { file, batches } = &mut *self.contents();
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(batch)?;
        batches.push((upload, start, start + batch.len() as u64));
        Ok(())
    }

    /// The batches of some uploads, which are in ascending order. A task that was tried twice has left others too.
    pub fn read(&self, uploads: &[u64]) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<'_> {
        let mut batches = self.contents().batches.clone();
        batches.retain(|(upload, ..)| uploads.binary_search(upload).is_ok());
        batches.into_iter().map(|(_, start, end)| {
            let file = &mut self.contents().file;
            file.seek(SeekFrom::Start(start))?;
            decode(file.take(end - start))
        })
    }
}
