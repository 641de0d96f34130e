//! A table's files at one moment, with all that is needed to scan them in this process or in another.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, ScalarValue, Statistics, exec_datafusion_err, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchemaBuilder;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::object_store::ObjectMeta;
use datafusion::object_store::path::Path as Location;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion_datasource::compute_all_files_statistics;
use futures::{StreamExt, TryStreamExt, stream};
use gbm_formats::FileReader;
use serde::{Deserialize, Serialize};

use super::source::{FormatSource, Readers};
use super::table::FileSet;
use crate::format::Format;
use crate::listing::{ListedFile, concurrency, url_of};

/// A fixed list of files as a table. [`Self::to_bytes`] carries it to the scheduler of a cluster.
#[derive(Debug)]
pub struct Snapshot {
    contents: Contents,
    schema: SchemaRef,
}

#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    store_url: String,
    format: Format,
    options: HashMap<String, String>,
    /// How many of the schema's last columns come from the names of folders.
    n_folder_columns: usize,
    files: Vec<SnapshotFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SnapshotFile {
    location: String,
    shown: String,
    size: u64,
    modified_nanoseconds: i64,
    e_tag: Option<String>,
    folder_values: Vec<Option<String>>,
    /// `None` for a format that declares its types.
    reader: Option<FileReader>,
}

impl SnapshotFile {
    pub fn new(file: &ListedFile, folder_values: Vec<Option<String>>, reader: Option<FileReader>) -> Self {
        let ObjectMeta { location, last_modified, size, e_tag, .. } = file.meta.clone();
        let modified_nanoseconds = last_modified.timestamp_nanos_opt().unwrap_or_default();
        Self {
            location: location.into(),
            shown: file.shown.clone(),
            size,
            modified_nanoseconds,
            e_tag,
            folder_values,
            reader,
        }
    }

    fn partitioned(&self, folder_schema: &Schema) -> Result<PartitionedFile> {
        let mut file = PartitionedFile::from(ObjectMeta {
            location: Location::parse(&self.location)?,
            last_modified: DateTime::from_timestamp_nanos(self.modified_nanoseconds),
            size: self.size,
            e_tag: self.e_tag.clone(),
            version: None,
        });
        for (value, field) in self.folder_values.iter().zip(folder_schema.fields()) {
            let (file_name, name, data_type) = (&self.shown, field.name(), field.data_type());
            let value = ScalarValue::Utf8(value.clone()).cast_to(data_type);
            let unfit =
                |_| exec_datafusion_err!("the folder of {file_name} gives {name} a value that is no {data_type}");
            file.partition_values.push(value.map_err(unfit)?);
        }
        Ok(file)
    }
}

pub(super) fn encoding_error(cause: postcard::Error) -> DataFusionError {
    exec_datafusion_err!("a list of files cannot be sent: {cause}. Do all the machines run the same release?")
}

impl Snapshot {
    pub(super) fn new(
        set: &FileSet,
        files: Vec<SnapshotFile>,
        schema: SchemaRef,
        n_folder_columns: usize,
    ) -> Result<Self> {
        let store_url = url_of(&set.places[0])?.object_store().to_string();
        let contents =
            Contents { store_url, format: set.format, options: set.options.clone(), n_folder_columns, files };
        Ok(Self { contents, schema })
    }

    /// Returns all of it but its schema.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(&self.contents).map_err(encoding_error)
    }

    /// Reverses [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8], schema: SchemaRef) -> Result<Self> {
        Ok(Self { contents: postcard::from_bytes(bytes).map_err(encoding_error)?, schema })
    }

    /// Returns the files whose folders pass the filters.
    fn pruned(&self, folder_schema: &Schema, filters: &[Expr]) -> Result<Vec<(&SnapshotFile, PartitionedFile)>> {
        let names: Vec<&str> = folder_schema.fields().iter().map(|field| field.name().as_str()).collect();
        let is_on_folders = |filter: &&Expr| !names.is_empty() && expr_applicable_for_cols(&names, filter);
        let filters: Vec<Expr> = filters.iter().filter(is_on_folders).cloned().collect();
        let (schema, mut kept) = (DFSchema::try_from(folder_schema.clone())?, Vec::new());
        for file in self.contents.files.iter().filter(|file| file.size > 0) {
            let passing = filter_partitioned_file(file.partitioned(folder_schema)?, &filters, &schema)?;
            kept.extend(passing.map(|partitioned| (file, partitioned)));
        }
        Ok(kept)
    }
}

#[async_trait]
impl TableProvider for Snapshot {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A filter only leaves out whole files, so DataFusion applies it to the rows too.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Contents { store_url, format, options, n_folder_columns, .. } = &self.contents;
        let (fields, folder_fields) = self.schema.fields().split_at(self.schema.fields().len() - n_folder_columns);
        let (file_schema, store_url) = (&Arc::new(Schema::new(fields.to_vec())), ObjectStoreUrl::parse(store_url)?);
        let files = self.pruned(&Schema::new(folder_fields.to_vec()), filters)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, projection)?)));
        }
        // DataFusion's reader of Arrow files takes their columns by position.
        let engine_format = &matches!(format, Format::Parquet | Format::Avro)
            .then(|| format.in_engine(session, options))
            .transpose()?;
        let table_schema =
            TableSchemaBuilder::from(file_schema).with_table_partition_cols(folder_fields.to_vec()).build();
        let source = match engine_format {
            Some(format) => format.file_source(table_schema),
            None => {
                let by_location =
                    files.iter().map(|(file, _)| (file.location.clone(), (file.shown.clone(), file.reader.clone())));
                let readers = Readers {
                    by_location: by_location.collect(),
                    compression: options.get("format.compression").cloned(),
                };
                Arc::new(FormatSource::new(readers, table_schema))
            }
        };

        let store = &session.runtime_env().object_store(&store_url)?;
        let with_statistics = |(n_rows, file): (Option<usize>, PartitionedFile)| async move {
            let statistics = match engine_format.as_ref().filter(|_| session.config().collect_statistics()) {
                Some(format) => without_null_bounds(
                    format.infer_stats(session, store, file_schema.clone(), &file.object_meta).await?,
                ),
                None => Statistics::new_unknown(file_schema)
                    .with_num_rows(n_rows.map_or(Precision::Absent, Precision::Exact)),
            };
            Result::<_>::Ok(file.with_statistics(Arc::new(statistics)))
        };
        let counted = Vec::from_iter(
            files
                .into_iter()
                .map(|(file, partitioned)| (file.reader.as_ref().map(|reader| reader.n_rows), partitioned)),
        );
        let files = stream::iter(counted).map(with_statistics).buffered(concurrency(session)).try_collect().await?;
        let groups = FileGroup::new(files).split_files(session.config().target_partitions());
        let (groups, statistics) = compute_all_files_statistics(groups, self.schema(), true, false)?;

        let scan = FileScanConfigBuilder::new(store_url, source).with_file_groups(groups).with_statistics(statistics);
        let scan = scan.with_projection_indices(projection.cloned())?.with_limit(limit).build();
        match engine_format {
            Some(format) => format.create_physical_plan(session, scan).await,
            None => Ok(DataSourceExec::from_data_source(scan)),
        }
    }
}

/// DataFusion gives NULL as the exact bounds of a column whose type is not the table's. `max` would then skip that file.
fn without_null_bounds(mut statistics: Statistics) -> Statistics {
    for column in &mut statistics.column_statistics {
        for bound in [&mut column.min_value, &mut column.max_value] {
            if bound.get_value().is_some_and(ScalarValue::is_null) {
                *bound = Precision::Absent;
            }
        }
    }
    statistics
}
