//! Gives `gbm-formats` blocking access to a file in an object store.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use datafusion::object_store::{GetOptions, GetRange, GetResultPayload, ObjectMeta, ObjectStore};
use futures::TryStreamExt;
use gbm_formats::Source;
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use crate::format::split_compression;

/// A file in an object store. It must be read from a thread that is allowed to block.
pub(super) struct StoredFile {
    store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
    compression: FileCompressionType,
    runtime: Handle,
    cancelled: CancellationToken,
}

impl StoredFile {
    /// Reading fails once the token is cancelled. If `compression` is `None`, the file's extension decides.
    pub fn new(
        store: Arc<dyn ObjectStore>,
        meta: ObjectMeta,
        compression: Option<&String>,
        cancelled: CancellationToken,
    ) -> Result<Self> {
        let compression = match compression {
            Some(name) => name.parse()?,
            None => split_compression(meta.location.as_ref()).0.into(),
        };
        Ok(Self { store, meta, compression, runtime: Handle::current(), cancelled })
    }
}

impl Source for StoredFile {
    fn open(&self, offset: u64) -> io::Result<Box<dyn Read + Send + '_>> {
        if offset >= self.meta.size {
            return Ok(Box::new(io::empty()));
        }
        let options = GetOptions::new().with_range((offset > 0).then_some(GetRange::Offset(offset)));
        let bytes: Box<dyn Read + Send> =
            match self.runtime.block_on(self.store.get_opts(&self.meta.location, options))?.payload {
                GetResultPayload::File(mut file, _) => {
                    file.seek(SeekFrom::Start(offset))?;
                    Box::new(file)
                }
                GetResultPayload::Stream(chunks) => {
                    let reader = StreamReader::new(chunks.map_err(io::Error::from));
                    Box::new(SyncIoBridge::new_with_handle(reader, self.runtime.clone()))
                }
            };
        let bytes = self.compression.convert_read(bytes).map_err(io::Error::other)?;
        Ok(Box::new(UntilCancelled { bytes, cancelled: &self.cancelled }))
    }

    fn is_compressed(&self) -> bool {
        self.compression.is_compressed()
    }
}

struct UntilCancelled<'a> {
    bytes: Box<dyn Read + Send>,
    cancelled: &'a CancellationToken,
}

impl Read for UntilCancelled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancelled.is_cancelled() {
            Err(io::Error::other("the query has ended"))
        } else {
            self.bytes.read(buffer)
        }
    }
}
