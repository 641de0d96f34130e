//! Sends tables to the scheduler inside the plan: those in memory with their rows, so that
//! `CREATE TABLE m AS SELECT gbm_train(...)` can be read by the next query, and those in files with their list of files.
//! All else is left to Ballista's codec.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::BallistaLogicalExtensionCodec;
use ballista_scheduler::cluster::ClusterState;
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{TableReference, exec_datafusion_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use gbm_files::Snapshot;

use crate::shards::EXECUTORS;

/// What a table of files begins with. Rows in memory begin with the four bytes 0xFF of an Arrow stream.
const SNAPSHOT: &[u8] = b"files";

/// A scheduler's has the state of its cluster too.
#[derive(Default)]
pub struct TableCodec(BallistaLogicalExtensionCodec, Option<Arc<dyn ClusterState>>);

impl TableCodec {
    pub fn of_scheduler(cluster: Arc<dyn ClusterState>) -> Self {
        Self(BallistaLogicalExtensionCodec::default(), Some(cluster))
    }
}

impl fmt::Debug for TableCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl LogicalExtensionCodec for TableCodec {
    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(files) = table.downcast_ref::<Snapshot>() {
            out.extend([SNAPSHOT, &files.to_bytes()?].concat());
            return Ok(());
        }
        let Some(table) = table.downcast_ref::<MemTable>() else {
            return self.0.try_encode_table_provider(name, table, out);
        };
        let mut writer = StreamWriter::try_new(out, &table.schema())?;
        for partition in &table.batches {
            let batches = partition.try_read().map_err(|_| exec_datafusion_err!("'{name}' is being written"))?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
        }
        Ok(writer.finish()?)
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        name: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        if let Some(files) = bytes.strip_prefix(SNAPSHOT) {
            return Ok(Arc::new(Snapshot::from_bytes(files, schema)?));
        }
        let reader = StreamReader::try_new(bytes, None)?;
        // Ballista has no call that lists its executors.
        if let Some(cluster) = self.1.as_ref().filter(|_| name.table() == EXECUTORS) {
            let executors = futures::executor::block_on(cluster.registered_executor_metadata());
            let addresses =
                StringArray::from_iter_values(executors.iter().map(|own| format!("{}:{}", own.host, own.port)));
            let batch = RecordBatch::try_new(reader.schema(), vec![Arc::new(addresses)])?;
            return Ok(Arc::new(MemTable::try_new(reader.schema(), vec![vec![batch]])?));
        }
        Ok(Arc::new(MemTable::try_new(reader.schema(), vec![reader.collect::<Result<_, _>>()?])?))
    }

    fn try_encode(&self, node: &Extension, out: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode(node, out)
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[LogicalPlan], ctx: &TaskContext) -> Result<Extension> {
        self.0.try_decode(bytes, inputs, ctx)
    }

    fn try_encode_file_format(&self, out: &mut Vec<u8>, format: Arc<dyn FileFormatFactory>) -> Result<()> {
        self.0.try_encode_file_format(out, format)
    }

    fn try_decode_file_format(&self, bytes: &[u8], ctx: &TaskContext) -> Result<Arc<dyn FileFormatFactory>> {
        self.0.try_decode_file_format(bytes, ctx)
    }
}
