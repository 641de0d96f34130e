//! Holds the files of one `COPY` until they are published, all within one unnamed temporary file.
//!
//! The operating system deletes such a file when the process ends, even if it is killed. Using a single file keeps a
//! `COPY` into thousands of partitions within the limit on open files.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{self as store, MultipartUpload, ObjectMeta, ObjectStore, PutPayload, PutResult};
use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use parking_lot::Mutex;

/// A write-only object store, for DataFusion's writers.
#[derive(Clone, Debug)]
pub(super) struct Spool {
    contents: Arc<Mutex<Contents>>,
    /// The path of the destination, for messages.
    destination: String,
}

#[derive(Debug)]
struct Contents {
    file: File,
    /// For each spooled file, the byte ranges of `file` that hold its contents, in order.
    extents: HashMap<Location, Vec<Range<u64>>>,
    /// The message of the last failed write.
    write_error: Option<String>,
}

/// A finished file in a spool.
#[derive(Clone)]
pub(crate) struct Draft {
    /// The file's path within the destination, if the destination is a folder.
    pub path: String,
    contents: Arc<Mutex<Contents>>,
    extents: Vec<Range<u64>>,
}

impl Spool {
    pub fn new(folder: &Path, destination: &str) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .map_err(|cause| exec_datafusion_err!("cannot write {destination}: {}", cause.kind()))?;
        let contents = Contents { file, extents: HashMap::new(), write_error: None };
        Ok(Self { contents: Arc::new(Mutex::new(contents)), destination: destination.into() })
    }

    /// Returns the finished file at `location` as a draft, to be published under `path`.
    pub fn draft(&self, location: &Location, path: String) -> Draft {
        let extents = self.contents.lock().extents.remove(location).unwrap_or_default();
        Draft { path, contents: self.contents.clone(), extents }
    }

    /// Replaces a writer's error with the spool's own, if there is one. A writer's error often leaves out the cause.
    pub fn explain(&self, error: DataFusionError) -> DataFusionError {
        match &self.contents.lock().write_error {
            Some(cause) => exec_datafusion_err!("cannot write {}: {cause}", self.destination),
            None => error,
        }
    }

    fn append(&self, location: &Location, data: &PutPayload) -> store::Result<PutResult> {
        let contents = &mut *self.contents.lock();
        let start = contents.file.stream_position();
        match start.and_then(|start| data.iter().try_for_each(|bytes| contents.file.write_all(bytes)).map(|()| start)) {
            Ok(start) => {
                contents.extents.entry(location.clone()).or_default().push(start..start + data.content_length() as u64)
            }
            Err(cause) => {
                contents.write_error = Some(cause.to_string());
                return Err(store::Error::Generic { store: "file", source: cause.into() });
            }
        }
        Ok(PutResult { e_tag: None, version: None })
    }
}

impl Draft {
    pub fn n_bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// Copies a range of the draft's bytes to `target`. The range may extend beyond the draft's end.
    pub fn copy_to(&self, range: Range<u64>, target: &mut impl Write) -> io::Result<()> {
        let (file, mut offset) = (&mut self.contents.lock().file, 0);
        for extent in &self.extents {
            let length = extent.end - extent.start;
            let (from, to) = (range.start.clamp(offset, offset + length), range.end.clamp(offset, offset + length));
            file.seek(SeekFrom::Start(extent.start + from - offset))?;
            io::copy(&mut Read::take(&mut *file, to - from), target)?;
            offset += length;
        }
        Ok(())
    }
}

/// A multipart upload to a spool. Each part is appended as soon as it is given.
#[derive(Debug)]
struct Upload {
    spool: Spool,
    location: Location,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> store::UploadPart {
        Box::pin(future::ready(self.spool.append(&self.location, &data).map(drop)))
    }

    async fn complete(&mut self) -> store::Result<PutResult> {
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> store::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the spool for {}", self.destination)
    }
}

fn write_only<T>() -> store::Result<T> {
    Err(store::Error::NotSupported { source: "a spool can only be written".into() })
}

#[async_trait]
impl ObjectStore for Spool {
    async fn put_opts(&self, location: &Location, data: PutPayload, _: store::PutOptions) -> store::Result<PutResult> {
        self.append(location, &data)
    }

    async fn put_multipart_opts(
        &self,
        location: &Location,
        _: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload { spool: self.clone(), location: location.clone() }))
    }

    async fn get_opts(&self, _: &Location, _: store::GetOptions) -> store::Result<store::GetResult> {
        write_only()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, store::Result<Location>>,
    ) -> BoxStream<'static, store::Result<Location>> {
        stream::iter([write_only()]).boxed()
    }

    fn list(&self, _: Option<&Location>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        stream::iter([write_only()]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Location>) -> store::Result<store::ListResult> {
        write_only()
    }

    async fn copy_opts(&self, _: &Location, _: &Location, _: store::CopyOptions) -> store::Result<()> {
        write_only()
    }
}
