//! A table's list of files at one moment, with everything that this or another process needs to scan them.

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
use datafusion::error::Result;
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

use super::file_set::FileSet;
use super::source::{FormatSource, Readers, ScannedFile, encoding_error};
use crate::format::Format;
use crate::listing::ListedFile;
use crate::tasks::max_metadata_requests;

/// A table with a fixed list of files. [`Self::to_bytes`] serialises it for the scheduler of a cluster.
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
    /// The number of partition columns, which come last in the schema.
    n_partition_columns: usize,
    files: Vec<SnapshotFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SnapshotFile {
    location: String,
    display_path: String,
    size: u64,
    modified_nanoseconds: i64,
    e_tag: Option<String>,
    /// The file's value in each partition column, as text.
    partition_values: Vec<Option<String>>,
    /// `None` for a format that stores its own schema.
    reader: Option<FileReader>,
}

impl SnapshotFile {
    pub fn new(file: &ListedFile, partition_values: Vec<Option<String>>, reader: Option<FileReader>) -> Self {
        let ObjectMeta { location, last_modified, size, e_tag, .. } = file.meta.clone();
        let modified_nanoseconds = last_modified.timestamp_nanos_opt().unwrap_or_default();
        Self {
            location: location.into(),
            display_path: file.display_path.clone(),
            size,
            modified_nanoseconds,
            e_tag,
            partition_values,
            reader,
        }
    }

    /// Returns DataFusion's description of the file, with its partition values cast to their columns' types.
    fn to_partitioned_file(&self, partition_schema: &Schema) -> Result<PartitionedFile> {
        let mut file = PartitionedFile::from(ObjectMeta {
            location: Location::parse(&self.location)?,
            last_modified: DateTime::from_timestamp_nanos(self.modified_nanoseconds),
            size: self.size,
            e_tag: self.e_tag.clone(),
            version: None,
        });
        for (value, field) in self.partition_values.iter().zip(partition_schema.fields()) {
            let (file_name, name, data_type) = (&self.display_path, field.name(), field.data_type());
            let value = ScalarValue::Utf8(value.clone()).cast_to(data_type);
            let cast_error =
                |_| exec_datafusion_err!("the folder of {file_name} gives {name} a value that is no {data_type}");
            file.partition_values.push(value.map_err(cast_error)?);
        }
        Ok(file)
    }
}

impl Snapshot {
    pub(super) fn new(
        file_set: &FileSet,
        files: Vec<SnapshotFile>,
        schema: SchemaRef,
        n_partition_columns: usize,
    ) -> Result<Self> {
        let (store_url, format, options) =
            (file_set.store_url()?.to_string(), file_set.format, file_set.options.clone());
        let contents = Contents { store_url, format, options, n_partition_columns, files };
        Ok(Self { contents, schema })
    }

    /// Serialises everything except the schema.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(&self.contents).map_err(encoding_error)
    }

    /// Deserialises the result of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8], schema: SchemaRef) -> Result<Self> {
        Ok(Self { contents: postcard::from_bytes(bytes).map_err(encoding_error)?, schema })
    }

    /// Returns the non-empty files whose partition values pass the filters.
    fn prune(&self, partition_schema: &Schema, filters: &[Expr]) -> Result<Vec<(&SnapshotFile, PartitionedFile)>> {
        let names: Vec<&str> = partition_schema.fields().iter().map(|field| field.name().as_str()).collect();
        let uses_only_partitions = |filter: &&Expr| !names.is_empty() && expr_applicable_for_cols(&names, filter);
        let filters: Vec<Expr> = filters.iter().filter(uses_only_partitions).cloned().collect();
        let (schema, mut files) = (DFSchema::try_from(partition_schema.clone())?, Vec::new());
        for file in self.contents.files.iter().filter(|file| file.size > 0) {
            let passing = filter_partitioned_file(file.to_partitioned_file(partition_schema)?, &filters, &schema)?;
            files.extend(passing.map(|partitioned| (file, partitioned)));
        }
        Ok(files)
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

    /// Accepts every filter as inexact. The scan only skips whole files, so DataFusion must still filter the rows.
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
        let Contents { store_url, format, options, n_partition_columns, .. } = &self.contents;
        let (fields, partition_fields) =
            self.schema.fields().split_at(self.schema.fields().len() - n_partition_columns);
        let (file_schema, store_url) = (&Arc::new(Schema::new(fields.to_vec())), ObjectStoreUrl::parse(store_url)?);
        let files = self.prune(&Schema::new(partition_fields.to_vec()), filters)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, projection)?)));
        }
        // Arrow files use our own source, because DataFusion's reader matches their columns by position.
        let datafusion_format = &matches!(format, Format::Parquet | Format::Avro)
            .then(|| format.datafusion_format(session, options))
            .transpose()?;
        let table_schema =
            TableSchemaBuilder::from(file_schema).with_table_partition_cols(partition_fields.to_vec()).build();
        let source = match datafusion_format {
            Some(format) => format.file_source(table_schema),
            None => {
                let by_location = files.iter().map(|(file, _)| {
                    let scanned = ScannedFile { display_path: file.display_path.clone(), reader: file.reader.clone() };
                    (file.location.clone(), scanned)
                });
                let readers = Readers {
                    by_location: by_location.collect(),
                    compression: options.get("format.compression").cloned(),
                };
                Arc::new(FormatSource::new(readers, table_schema))
            }
        };

        let store = &session.runtime_env().object_store(&store_url)?;
        let with_statistics = |(n_rows, file): (Option<usize>, PartitionedFile)| async move {
            let statistics = match datafusion_format.as_ref().filter(|_| session.config().collect_statistics()) {
                Some(format) => without_null_bounds(
                    format.infer_stats(session, store, file_schema.clone(), &file.object_meta).await?,
                ),
                None => Statistics::new_unknown(file_schema)
                    .with_num_rows(n_rows.map_or(Precision::Absent, Precision::Exact)),
            };
            Result::<_>::Ok(file.with_statistics(Arc::new(statistics)))
        };
        let with_row_counts = Vec::from_iter(
            files
                .into_iter()
                .map(|(file, partitioned)| (file.reader.as_ref().map(|reader| reader.n_rows), partitioned)),
        );
        let files = stream::iter(with_row_counts)
            .map(with_statistics)
            .buffered(max_metadata_requests(session))
            .try_collect()
            .await?;
        let groups = FileGroup::new(files).split_files(session.config().target_partitions());
        let (groups, statistics) = compute_all_files_statistics(groups, self.schema(), true, false)?;

        let scan = FileScanConfigBuilder::new(store_url, source).with_file_groups(groups).with_statistics(statistics);
        let scan = scan.with_projection_indices(projection.cloned())?.with_limit(limit).build();
        match datafusion_format {
            Some(format) => format.create_physical_plan(session, scan).await,
            None => Ok(DataSourceExec::from_data_source(scan)),
        }
    }
}

/// Marks NULL minima and maxima as unknown.
///
/// DataFusion reports NULL as the exact bounds of a column whose type in the file differs from its type in the table.
/// A `max` would then skip that file.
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
