//! The DataFusion source that scans CSV, JSON, Excel and Arrow files. Each byte range of a file is decoded on its own
//! thread.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::ObjectStore;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{StreamExt, future};
use gbm_formats::FileReader;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::arrow_files;
use super::stored_file::StoredFile;

/// How to read each file of a scan.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Readers {
    pub by_location: HashMap<String, ScannedFile>,
    /// The option `compression`. If it is not set, each file's extension decides.
    pub compression: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ScannedFile {
    /// The file's path as the user would write it, for messages.
    pub display_path: String,
    /// `None` for an Arrow file.
    pub reader: Option<FileReader>,
}

pub(super) fn encoding_error(cause: postcard::Error) -> DataFusionError {
    exec_datafusion_err!("a list of files cannot be sent: {cause}. Do all the machines run the same release?")
}

/// The source of a scan of CSV, JSON, Excel or Arrow files. [`Self::to_bytes`] serialises it for an executor.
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

    /// Serialises the readers of the files in `scan`, which DataFusion's encoding of that scan leaves out.
    ///
    /// One task's scan has only some of the table's files, so only their readers are included.
    pub fn to_bytes(&self, scan: &FileScanConfig) -> Result<Vec<u8>> {
        let locations = scan.file_groups.iter().flat_map(|group| group.iter()).map(|file| file.path().to_string());
        let by_location =
            locations.map(|location| (location.clone(), self.readers.by_location[&location].clone())).collect();
        postcard::to_stdvec(&Readers { by_location, compression: self.readers.compression.clone() })
            .map_err(encoding_error)
    }

    /// Deserialises the result of [`Self::to_bytes`].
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

    /// Ignores the size, because DataFusion splits the batches to its own size afterwards.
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
    /// The positions of the columns to read.
    columns: Vec<usize>,
    /// The fields of those columns.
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
            let ScannedFile { display_path, reader } = &readers.by_location[source.meta.location.as_ref()];
            let outcome = match reader {
                Some(reader) => {
                    reader.read(&source, range, &schema, &columns, &mut emit).map_err(|cause| cause.to_string())
                }
                // An Arrow file is not split: the range that starts at 0 reads all of it.
                None if range.contains(&0) => {
                    arrow_files::read(&source, source.meta.size, &schema, emit).map_err(|cause| cause.strip_backtrace())
                }
                None => Ok(()),
            };
            outcome.map_err(|cause| exec_datafusion_err!("cannot read {display_path}: {cause}"))
        });
        Ok(Box::pin(future::ready(Ok(batches.build().boxed()))))
    }
}
