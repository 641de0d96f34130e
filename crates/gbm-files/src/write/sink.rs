//! Runs a `COPY`. It sends each row to the writer of that row's file, and publishes the files if every writer succeeds.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{cast, take_record_batch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileOutputMode, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::object_store::ObjectStoreExt;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::{TryStreamExt, stream};
use gbm_formats::ExcelWriter;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::destination::Destination;
use super::publication::Publication;
use super::publish::{check_access, publish};
use super::spool::{Draft, Spool};
use super::transaction::StatementFiles;
use super::{folder, local, models};
use crate::format::Format;
use crate::partitions::folder_name;
use crate::tasks::join_task;

#[derive(Debug)]
pub(super) struct Sink {
    destination: Arc<Destination>,
    state: Arc<SessionState>,
}

impl Sink {
    pub fn new(destination: Destination, state: SessionState) -> Self {
        Self { destination: Arc::new(destination), state: Arc::new(state) }
    }
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.destination)
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.destination.schema
    }

    async fn write_all(&self, mut rows: SendableRecordBatchStream, context: &Arc<TaskContext>) -> Result<u64> {
        let (destination, store) = (&self.destination, context.runtime_env().object_store(&self.destination.url)?);
        // This checks the destination before the query runs, since the query may take hours.
        folder::replaced_files(destination, &store).await?;
        let writer = Arc::new(FileWriter::new(destination.clone(), self.state.clone())?);
        let (mut senders, mut writer_tasks) = (HashMap::<String, Sender<RecordBatch>>::new(), JoinSet::new());
        let mut start_file = |folder: &str| {
            let (sender, receiver) = channel(2);
            writer_tasks.spawn(writer.clone().write(folder.to_owned(), writer_tasks.len(), receiver));
            sender
        };
        if destination.partition_columns.is_empty() {
            // A query with no rows still writes a file, which records the columns.
            senders.insert(String::new(), start_file(""));
        }
        let (mut n_rows, mut has_binary_value) = (0, false);
        'rows: while let Some(batch) = rows.try_next().await? {
            n_rows += batch.num_rows() as u64;
            has_binary_value |= models::has_binary_value(&batch);
            for (folder, part) in split_by_folder(&with_schema(&batch, &destination.schema)?, destination)? {
                let sender = match senders.entry(folder) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let sender = start_file(entry.key());
                        entry.insert(sender)
                    }
                };
                if sender.send(part).await.is_err() {
                    // The writer has failed. Its error is returned below, when its task is joined.
                    break 'rows;
                }
            }
        }
        drop(senders);
        let mut drafts = Vec::new();
        while let Some(outcome) = writer_tasks.join_next().await {
            let draft = outcome.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?;
            drafts.push(draft.map_err(|cause| writer.spool.explain(cause))?);
        }
        let old_files = folder::replaced_files(destination, &store).await?;
        if models::has_binary_column(&destination.schema) && !has_binary_value {
            models::check_no_model_is_lost(&store, &old_files, &destination.path).await?;
        }
        let statement = self.state.config().get_extension::<StatementFiles>();
        let store = statement.as_ref().map_or(Ok(store), |statement| statement.real_store(destination.url.as_ref()))?;
        let publication =
            Publication { destination: destination.clone(), store, drafts, old_files, readable_drafts: Arc::default() };
        check_access(&publication).await?;
        match statement {
            Some(statement) => statement.add_pending(publication),
            None => publish(publication).await?,
        }
        Ok(n_rows)
    }
}

/// Casts a batch to the statement's schema. A batch from a cluster has different column names, and no dictionaries.
fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
}

/// Splits a batch by partition folder, such as `year=2024/month=1/`. Each part has only the columns for its file.
fn split_by_folder(batch: &RecordBatch, destination: &Destination) -> Result<Vec<(String, RecordBatch)>> {
    let file_rows = batch.project(&destination.file_columns)?;
    if destination.partition_columns.is_empty() {
        return Ok(vec![(String::new(), file_rows)]);
    }
    let keys = batch.project(&destination.partition_columns)?;
    let texts = keys.columns().iter().map(|column| cast(column, &DataType::Utf8)).collect::<Result<Vec<_>, _>>()?;
    let mut texts: Vec<_> = texts.iter().map(|column| column.as_string::<i32>().iter()).collect();
    let mut rows_by_key = HashMap::<Vec<Option<&str>>, Vec<u32>>::new();
    for row in 0..batch.num_rows() as u32 {
        rows_by_key.entry(texts.iter_mut().map(|column| column.next().flatten()).collect()).or_default().push(row);
    }
    let part = |(values, rows): (Vec<Option<&str>>, Vec<u32>)| {
        let folders =
            keys.schema_ref().fields().iter().zip(values).map(|(field, value)| folder_name(field.name(), value) + "/");
        Ok((folders.collect(), take_record_batch(&file_rows, &UInt32Array::from(rows))?))
    };
    rows_by_key.into_iter().map(part).collect()
}

/// Writes files into the spool, one for each call of [`Self::write`].
struct FileWriter {
    destination: Arc<Destination>,
    state: Arc<SessionState>,
    schema: SchemaRef,
    spool: Arc<Spool>,
    /// The session's context, with the spool as its only object store.
    context: Arc<TaskContext>,
}

impl FileWriter {
    fn new(destination: Arc<Destination>, state: Arc<SessionState>) -> Result<Self> {
        let spool = Arc::new(Spool::new(&local::spool_folder(&destination), &destination.path)?);
        let stores = DefaultObjectStoreRegistry::new();
        stores.register_store(Self::url(0)?.get_url(), spool.clone());
        let runtime =
            RuntimeEnvBuilder::from_runtime_env(state.runtime_env()).with_object_store_registry(Arc::new(stores));
        let context = Arc::new(TaskContext::from(state.as_ref()).with_runtime(runtime.build_arc()?));
        let schema = destination.schema.project(&destination.file_columns)?.into();
        Ok(Self { destination, state, schema, spool, context })
    }

    fn url(file_number: usize) -> Result<ListingTableUrl> {
        ListingTableUrl::parse(format!("spool://files/{file_number}"))
    }

    /// Writes `rows` as one file, which will be published in the partition `folder`.
    async fn write(self: Arc<Self>, folder: String, file_number: usize, rows: Receiver<RecordBatch>) -> Result<Draft> {
        let url = Self::url(file_number)?;
        match self.destination.format {
            Format::Excel => self.write_workbook(&url, rows).await?,
            _ => self.write_with_datafusion(&url, rows).await?,
        }
        Ok(self.spool.draft(url.prefix(), folder + &folder::new_file_name(&self.destination.extension)))
    }

    async fn write_with_datafusion(&self, url: &ListingTableUrl, mut rows: Receiver<RecordBatch>) -> Result<()> {
        let config = FileSinkConfig {
            original_url: url.to_string(),
            object_store_url: url.object_store(),
            file_group: FileGroup::default(),
            table_paths: vec![url.clone()],
            output_schema: self.schema.clone(),
            table_partition_cols: Vec::new(),
            insert_op: InsertOp::Append,
            keep_partition_by_columns: false,
            file_extension: String::new(),
            file_output_mode: FileOutputMode::SingleFile,
        };
        let format = self.destination.format.datafusion_format(self.state.as_ref(), &self.destination.options)?;
        // This plan is never run. It is the only way to get the format's sink.
        let no_rows = Arc::new(EmptyExec::new(self.schema.clone()));
        let plan = format.create_writer_physical_plan(no_rows, self.state.as_ref(), config, None).await?;
        let plan =
            plan.downcast_ref::<DataSinkExec>().ok_or_else(|| internal_datafusion_err!("a writer has no sink"))?;
        let rows = stream::poll_fn(move |waker| rows.poll_recv(waker).map(|batch| batch.map(Ok)));
        plan.sink()
            .write_all(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows)), &self.context)
            .await?;
        Ok(())
    }

    async fn write_workbook(&self, url: &ListingTableUrl, mut rows: Receiver<RecordBatch>) -> Result<()> {
        let (schema, zone) = (self.schema.clone(), self.state.config_options().execution.time_zone.clone());
        let workbook = SpawnedTask::spawn_blocking(move || {
            let (mut writer, mut bytes) = (ExcelWriter::new(&schema, zone)?, Cursor::new(Vec::new()));
            while let Some(batch) = rows.blocking_recv() {
                writer.write(&batch)?;
            }
            writer.finish(&mut bytes).map(|()| bytes.into_inner())
        });
        let bytes = join_task(workbook)
            .await?
            .map_err(|cause| exec_datafusion_err!("cannot write {}: {cause}", self.destination.path))?;
        self.spool.put(url.prefix(), bytes.into()).await?;
        Ok(())
    }
}
