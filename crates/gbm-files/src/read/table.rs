//! A table of files. It remembers where the files are, and the columns that they had when the table was opened.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateExternalTable, Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;

use super::file_set::FileSet;
use super::profiles;
use super::schemas::{self, FileColumns};
use super::snapshot::{Snapshot, SnapshotFile};
use crate::format::Format;
use crate::listing::{self, ListedFile, url_of};
use crate::partitions;
use crate::write::Destination;

/// The files at one or more paths, as a table. Each scan reads the files that exist at the time.
#[derive(Debug)]
pub struct FileTable {
    files: FileSet,
    /// The columns in the files, followed by the partition columns.
    schema: SchemaRef,
    n_partition_columns: usize,
    /// Whether the user declared the columns. Otherwise they were inferred from the files.
    is_declared: bool,
    column_defaults: HashMap<String, Expr>,
    /// The SQL of the `CREATE EXTERNAL TABLE` statement, if there was one.
    definition: Option<String>,
}

impl FileTable {
    /// Opens the files at a path. Returns `None` if there are none and the path is a plain word, which was probably
    /// meant as the name of a table.
    pub(super) async fn open_path(path: &str, session: &dyn Session) -> Result<Option<Self>> {
        let (path_kind, mut listed) = listing::list(path, session).await?;
        let format = listing::keep_data_files(path, path_kind, &mut listed, None)?;
        let (paths, options) = (vec![path.to_owned()], HashMap::new());
        let files = FileSet { paths, format: format.unwrap_or(Format::Parquet), is_format_given: false, options };
        match format {
            Some(_) => Self::infer(files, &[], session).await.map(Some),
            None if path.contains(['/', '.', '*']) => files.no_files_error(),
            None => Ok(None),
        }
    }

    pub(super) async fn open_external(command: &CreateExternalTable, session: &dyn Session) -> Result<Self> {
        let (paths, format) = (command.locations.clone(), Format::from_name(&command.file_type)?);
        let stores = paths.iter().map(|path| Ok(url_of(path)?.object_store())).collect::<Result<Vec<_>>>()?;
        if stores.iter().any(|store| store != &stores[0]) {
            return plan_err!("all the locations of a table must be in one store");
        }
        let files = FileSet { paths, format, is_format_given: true, options: command.options.clone() };
        let table = match command.schema.fields().is_empty() {
            true => Self::infer(files, &command.table_partition_cols, session).await?,
            false => Self::declare(files, command.schema.as_arrow(), &command.table_partition_cols, session).await?,
        };
        let column_defaults = command.column_defaults.clone();
        Ok(Self { column_defaults, definition: command.definition.clone(), ..table })
    }

    /// Infers the columns from the files. If `partitioned_by` is empty, the folders' names decide the partition
    /// columns.
    async fn infer(files: FileSet, partitioned_by: &[String], session: &dyn Session) -> Result<Self> {
        let listed = files.list(session).await?;
        if listed.is_empty() {
            return files.no_files_error();
        }
        let FileColumns { mut fields, in_every_file } = schemas::infer(&files, &listed, session).await?;
        let mut partition_fields = Vec::new();
        let names = if partitioned_by.is_empty() { partitions::column_names(&listed) } else { partitioned_by.to_vec() };
        for name in names {
            let position = fields.iter().position(|field| field.name() == &name);
            // Polars writes the column into the files too. The files' values are used then, because a folder may be
            // coarser than the column, such as a month for a date.
            if position.is_some() && in_every_file.contains(&name) {
                continue;
            }
            match position.map(|position| fields.remove(position)) {
                Some(stored_field) if files.format.as_text().is_none() => partition_fields.push(stored_field),
                _ => partition_fields.push(partitions::infer_field(&listed, &name).into()),
            }
        }
        Ok(Self::new(files, fields, partition_fields, false))
    }

    /// Uses the columns that the user declared.
    async fn declare(
        files: FileSet,
        declared: &Schema,
        partitioned_by: &[String],
        session: &dyn Session,
    ) -> Result<Self> {
        if files.format.as_text().is_some() {
            // This reports an invalid option at once, rather than at the first query.
            files.read_options(session)?;
        }
        let partition_names = if partitioned_by.is_empty() {
            // A declared column that appears in the folders' names, but not in every file, is a partition column. Read
            // from the files, it would be NULL.
            let listed = files.list(session).await?;
            let mut names = partitions::column_names(&listed);
            names.retain(|name| declared.column_with_name(name).is_some());
            if !names.is_empty() {
                let in_files = schemas::infer(&files, &listed, session).await?.in_every_file;
                names.retain(|name| !in_files.contains(name));
            }
            names
        } else {
            partitioned_by.to_vec()
        };
        let partition_fields = partition_names.iter().map(|name| Ok(declared.field_with_name(name)?.clone().into()));
        let fields =
            declared.fields().iter().filter(|field| !partition_names.contains(field.name())).cloned().collect();
        Ok(Self::new(files, fields, partition_fields.collect::<Result<_>>()?, true))
    }

    fn new(files: FileSet, mut fields: Vec<FieldRef>, partition_fields: Vec<FieldRef>, is_declared: bool) -> Self {
        let n_partition_columns = partition_fields.len();
        fields.extend(partition_fields.iter().map(|field| Arc::new(Field::clone(field).with_nullable(true))));
        let schema = Arc::new(Schema::new(fields));
        Self { files, schema, n_partition_columns, is_declared, column_defaults: HashMap::new(), definition: None }
    }

    /// Returns whether other processes can reach the files, on a shared disk or on S3.
    pub fn is_shared(&self) -> bool {
        url_of(&self.files.paths[0]).is_ok_and(|url| ["file", "s3"].contains(&url.scheme()))
    }

    /// Lists the current files. Fails if a column in `projection`, or any column if that is `None`, cannot be read.
    pub async fn snapshot(&self, projection: Option<&Vec<usize>>, session: &dyn Session) -> Result<Snapshot> {
        let listed = self.files.list(session).await?;
        // A folder may be empty, because a declared table can wait for `INSERT` to fill it.
        let is_folder = |path: &String| url_of(path).is_ok_and(|url| url.is_collection());
        if listed.is_empty() && !self.files.paths.iter().all(is_folder) {
            return self.files.no_files_error();
        }
        let (fields, partition_fields) =
            self.schema.fields().split_at(self.schema.fields().len() - self.n_partition_columns);
        let readers = match self.files.format.as_text() {
            Some(_) => {
                let used = projection.cloned().unwrap_or_else(|| (0..fields.len()).collect());
                let columns = profiles::ExpectedColumns { fields, used: &used, is_declared: self.is_declared };
                profiles::readers(&self.files, &listed, columns, session).await?.into_iter().map(Some).collect()
            }
            None => {
                schemas::check_stored_schemas(&self.files, &listed, fields, self.is_declared, session).await?;
                vec![None; listed.len()]
            }
        };
        let snapshot_file = |(file, reader): (&ListedFile, _)| {
            let partition_values = partition_fields.iter().map(|field| partitions::value(file, field)).collect();
            SnapshotFile::new(file, partition_values, reader)
        };
        let files = listed.iter().zip(readers).map(snapshot_file).collect();
        Snapshot::new(&self.files, files, self.schema.clone(), self.n_partition_columns)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.column_defaults.get(column)
    }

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
        self.snapshot(projection, session).await?.scan(session, projection, filters, limit).await
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let folder = &self.files.paths[0];
        if !url_of(folder)?.is_collection() || operation == InsertOp::Replace {
            return plan_err!(
                "INSERT adds files to a folder, whose LOCATION ends with a slash. To replace a file, use COPY"
            );
        }
        let partition_fields = &self.schema.fields()[self.schema.fields().len() - self.n_partition_columns..];
        let partitioned_by = partition_fields.iter().map(|field| field.name().clone()).collect();
        let mut options = self.files.write_options()?;
        options.insert("format.append".into(), (operation == InsertOp::Append).to_string());
        let destination =
            Destination::resolve(folder, Some(self.files.format), partitioned_by, options, self.schema(), session)?;
        destination.insert_into(session, rows, operation).await
    }
}
