//! Scans CSV, JSON, Excel and Arrow files as a DataFusion source. Each range of a file is decoded on a thread of its own.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::object_store::{GetOptions, GetRange, GetResultPayload, ObjectMeta, ObjectStore};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{StreamExt, TryStreamExt, future};
use gbm_formats::{FileReader, Source};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use super::arrow_files;
use super::snapshot::encoding_error;
use crate::format::split_compression;

/// How to read each file of a scan.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Readers {
    /// Each file's path as the user would write it, and its reader. An Arrow file needs none.
    pub by_location: HashMap<String, (String, Option<FileReader>)>,
    /// The option `compression`. Without it, each file's name tells.
    pub compression: Option<String>,
}

/// The source of a scan of CSV, JSON, Excel or Arrow files. [`Self::to_bytes`] carries it to an executor.
#[derive(Clone)]
pub struct FormatSource {
    readers: Arc<Readers>,
    schema: TableSchema,
    projection: SplitProjection,
    metrics: ExecutionPlanMetricsSet,
}

impl FormatSource {
    pub(super) fn new(readers: Readers, schema: TableSchema) -> Self {
        let projection = SplitProjection::unprojected(&schema);
        Self { readers: Arc::new(readers), schema, projection, metrics: ExecutionPlanMetricsSet::new() }
    }

    /// Returns what DataFusion's encoding of `scan` leaves out. A task's scan has only some of the table's files.
    pub fn to_bytes(&self, scan: &FileScanConfig) -> Result<Vec<u8>> {
        let locations = scan.file_groups.iter().flat_map(|group| group.iter()).map(|file| file.path().to_string());
        let by_location =
            locations.map(|location| (location.clone(), self.readers.by_location[&location].clone())).collect();
        postcard::to_stdvec(&Readers { by_location, compression: self.readers.compression.clone() })
            .map_err(encoding_error)
    }

    /// Reverses [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8], schema: TableSchema) -> Result<Self> {
        Ok(Self::new(postcard::from_bytes(bytes).map_err(encoding_error)?, schema))
    }
}

impl FileSource for FormatSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let (file_schema, columns) = (self.schema.file_schema(), self.projection.file_indices.clone());
        let opener =
            Opener { store, readers: self.readers.clone(), schema: file_schema.project(&columns)?.into(), columns };
        ProjectionOpener::try_new(self.projection.clone(), Arc::new(opener), file_schema)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    /// DataFusion cuts the batches to its own size.
    fn with_batch_size(&self, _: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> Result<Option<Arc<dyn FileSource>>> {
        let projection =
            SplitProjection::new(self.schema.file_schema(), &self.projection.source.try_merge(projection)?);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "gbm"
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

#[derive(Clone)]
struct Opener {
    store: Arc<dyn ObjectStore>,
    readers: Arc<Readers>,
    /// The positions of the columns to read, and their fields.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let Self { store, readers, columns, schema } = self.clone();
        let range = file.range.map_or(0..u64::MAX, |range| range.start as u64..range.end as u64);
        let source = StoredFile::new(store, file.object_meta, readers.compression.as_ref(), CancellationToken::new())?;
        let mut batches = RecordBatchReceiverStreamBuilder::new(schema.clone(), 1);
        let sender = batches.tx();
        batches.spawn_blocking(move || {
            // Sending fails once the query has ended.
            let mut emit =
                |batch| sender.blocking_send(Ok(batch)).map_or(ControlFlow::Break(()), ControlFlow::Continue);
            let (shown, reader) = &readers.by_location[source.meta.location.as_ref()];
            let outcome = match reader {
                Some(reader) => {
                    reader.read(&source, range, &schema, &columns, &mut emit).map_err(|cause| cause.to_string())
                }
                None if range.contains(&0) => {
                    arrow_files::read(&source, source.meta.size, &schema, emit).map_err(|cause| cause.strip_backtrace())
                }
                None => Ok(()),
            };
            outcome.map_err(|cause| exec_datafusion_err!("cannot read {shown}: {cause}"))
        });
        Ok(Box::pin(future::ready(Ok(batches.build().boxed()))))
    }
}

/// A file in an object store, for a thread that may block.
pub(super) struct StoredFile {
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    compression: FileCompressionType,
    runtime: Handle,
    cancelled: CancellationToken,
}

impl StoredFile {
    /// Reading fails once the token is cancelled. Without the option `compression`, the file's name tells.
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
