//! Encodes tables within the logical plan that is sent to the scheduler.
//!
//! A table in memory is sent with its rows, so that the query after `CREATE TABLE m AS SELECT gbm_train(...)` can read
//! `m`. A table of files is sent as its list of files. Everything else is left to Ballista's codec.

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

/// The scheduler replaces a table of this name with the addresses of its executors. Ballista has no call to list them.
pub const EXECUTORS_TABLE: &str = "__gbm_executors";

/// The prefix of an encoded table of files. A table in memory is an Arrow stream, which begins with four bytes 0xFF.
const SNAPSHOT_PREFIX: &[u8] = b"files";

#[derive(Default)]
pub struct TableCodec {
    ballista: BallistaLogicalExtensionCodec,
    /// The source of the rows of [`EXECUTORS_TABLE`]. `None` in a client.
    cluster: Option<Arc<dyn ClusterState>>,
}

impl TableCodec {
    pub fn for_scheduler(cluster: Arc<dyn ClusterState>) -> Self {
        Self { ballista: BallistaLogicalExtensionCodec::default(), cluster: Some(cluster) }
    }
}

impl fmt::Debug for TableCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ballista.fmt(f)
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
            out.extend([SNAPSHOT_PREFIX, &files.to_bytes()?].concat());
            return Ok(());
        }
        let Some(table) = table.downcast_ref::<MemTable>() else {
            return self.ballista.try_encode_table_provider(name, table, out);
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
        if let Some(files) = bytes.strip_prefix(SNAPSHOT_PREFIX) {
            return Ok(Arc::new(Snapshot::from_bytes(files, schema)?));
        }
        let reader = StreamReader::try_new(bytes, None)?;
        if let Some(cluster) = self.cluster.as_ref().filter(|_| name.table() == EXECUTORS_TABLE) {
            let executors = futures::executor::block_on(cluster.registered_executor_metadata());
            let addresses = executors.iter().map(|executor| format!("{}:{}", executor.host, executor.port));
            let addresses = StringArray::from_iter_values(addresses);
            let batch = RecordBatch::try_new(reader.schema(), vec![Arc::new(addresses)])?;
            return Ok(Arc::new(MemTable::try_new(reader.schema(), vec![vec![batch]])?));
        }
        Ok(Arc::new(MemTable::try_new(reader.schema(), vec![reader.collect::<Result<_, _>>()?])?))
    }

    fn try_encode(&self, node: &Extension, out: &mut Vec<u8>) -> Result<()> {
        self.ballista.try_encode(node, out)
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[LogicalPlan], ctx: &TaskContext) -> Result<Extension> {
        self.ballista.try_decode(bytes, inputs, ctx)
    }

    fn try_encode_file_format(&self, out: &mut Vec<u8>, format: Arc<dyn FileFormatFactory>) -> Result<()> {
        self.ballista.try_encode_file_format(out, format)
    }

    fn try_decode_file_format(&self, bytes: &[u8], ctx: &TaskContext) -> Result<Arc<dyn FileFormatFactory>> {
        self.ballista.try_decode_file_format(bytes, ctx)
    }
}
