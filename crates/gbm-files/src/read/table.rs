//! A table of files: where they are, and the columns that they had when it was opened.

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

use super::profiles;
use super::schemas::{self, FileColumns};
use super::snapshot::{Snapshot, SnapshotFile};
use crate::format::Format;
use crate::listing::{self, ListedFile, Origin, url_of};
use crate::write::Destination;
use crate::{partitions, table_formats};

/// The files at some places, as one table. Each scan reads the files that are there at the time.
#[derive(Debug)]
pub struct FileTable {
    files: FileSet,
    /// The columns in the files, and then those in the names of their folders.
    schema: SchemaRef,
    n_folder_columns: usize,
    /// Whether the user gave the columns.
    is_declared: bool,
    column_defaults: HashMap<String, Expr>,
    definition: Option<String>,
}

/// Where a table's files are, and how to read them.
#[derive(Debug)]
pub(super) struct FileSet {
    /// Paths, folders or patterns, all in one store.
    pub places: Vec<String>,
    pub format: Format,
    pub is_format_given: bool,
    pub options: HashMap<String, String>,
}

impl FileSet {
    async fn list(&self, session: &dyn Session) -> Result<Vec<ListedFile>> {
        let mut all = Vec::new();
        for place in &self.places {
            let (origin, mut files) = listing::list(place, session).await?;
            let format =
                listing::keep_data_files(place, origin, &mut files, self.is_format_given.then_some(self.format))?;
            if format.is_some_and(|format| !format.is_like(self.format)) {
                return plan_err!("the files at '{place}' have changed their format. Create the view again");
            }
            if self.format == Format::Parquet && origin != Origin::File {
                table_formats::check(session.runtime_env().object_store(url_of(place)?)?.as_ref(), &files).await?;
            }
            if let ([file], Origin::File, None) = (&files[..], origin, self.format.as_text())
                && file.meta.size == 0
            {
                return plan_err!("{} is empty", file.shown);
            }
            all.extend(files.into_iter().filter(|file| file.meta.size > 0 || self.format.as_text().is_some()));
        }
        all.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
        all.dedup_by(|a, b| a.meta.location == b.meta.location);
        Ok(all)
    }

    fn no_files<T>(&self) -> Result<T> {
        let place = self.places.join("', '");
        match place.contains(['*', '?', '[']) {
            true => plan_err!("no file matches '{place}'"),
            false if place.ends_with('/') || std::path::Path::new(&place).is_dir() => plan_err!(
                "there are no data files in '{place}'. To read its subfolders, use a pattern such as '{}/**/*.parquet'",
                place.trim_end_matches('/')
            ),
            false => plan_err!("there is no file '{place}'"),
        }
    }
}

impl FileTable {
    /// Opens the files at a path. Returns `None` for a plain word that names none, since it was meant as a table.
    pub(super) async fn at_path(path: &str, session: &dyn Session) -> Result<Option<Self>> {
        let (origin, mut listed) = listing::list(path, session).await?;
        let format = listing::keep_data_files(path, origin, &mut listed, None)?;
        let (places, options) = (vec![path.to_owned()], HashMap::new());
        let files = FileSet { places, format: format.unwrap_or(Format::Parquet), is_format_given: false, options };
        match format {
            Some(_) => Self::infer(files, &[], session).await.map(Some),
            None if path.contains(['/', '.', '*']) => files.no_files(),
            None => Ok(None),
        }
    }

    pub(super) async fn external(command: &CreateExternalTable, session: &dyn Session) -> Result<Self> {
        let (places, format) = (command.locations.clone(), Format::named(&command.file_type)?);
        let stores = places.iter().map(|place| Ok(url_of(place)?.object_store())).collect::<Result<Vec<_>>>()?;
        if stores.iter().any(|store| store != &stores[0]) {
            return plan_err!("all the locations of a table must be in one store");
        }
        let files = FileSet { places, format, is_format_given: true, options: command.options.clone() };
        let table = match command.schema.fields().is_empty() {
            true => Self::infer(files, &command.table_partition_cols, session).await?,
            false => Self::declare(files, command.schema.as_arrow(), &command.table_partition_cols, session).await?,
        };
        let column_defaults = command.column_defaults.clone();
        Ok(Self { column_defaults, definition: command.definition.clone(), ..table })
    }

    /// Takes the columns from the files. `partitioned_by` has the folders' columns, or is empty for all that they name.
    async fn infer(files: FileSet, partitioned_by: &[String], session: &dyn Session) -> Result<Self> {
        let listed = files.list(session).await?;
        if listed.is_empty() {
            return files.no_files();
        }
        let FileColumns { mut fields, in_every_file } = schemas::infer(&files, &listed, session).await?;
        let mut folder_fields = Vec::new();
        let names = if partitioned_by.is_empty() { partitions::column_names(&listed) } else { partitioned_by.to_vec() };
        for name in names {
            // Polars keeps the column in the files too. A folder may be coarser than it, such as a month for a date.
            match fields.iter().position(|field| field.name() == &name) {
                Some(_) if in_every_file.contains(&name) => {}
                Some(position) if files.format.as_text().is_none() => folder_fields.push(fields.remove(position)),
                position => {
                    position.map(|position| fields.remove(position));
                    folder_fields.push(partitions::infer_field(&listed, &name).into());
                }
            }
        }
        Ok(Self::new(files, fields, folder_fields, false))
    }

    async fn declare(
        files: FileSet,
        declared: &Schema,
        partitioned_by: &[String],
        session: &dyn Session,
    ) -> Result<Self> {
        if files.format.as_text().is_some() {
            // This reports a wrong option now, rather than at the first query.
            profiles::read_options(&files, session)?;
        }
        let in_folders = if partitioned_by.is_empty() {
            // Left among the files' columns, these would be NULL throughout.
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
        let folder_fields = in_folders.iter().map(|name| Ok(declared.field_with_name(name)?.clone().into()));
        let fields = declared.fields().iter().filter(|field| !in_folders.contains(field.name())).cloned().collect();
        Ok(Self::new(files, fields, folder_fields.collect::<Result<_>>()?, true))
    }

    fn new(files: FileSet, mut fields: Vec<FieldRef>, folder_fields: Vec<FieldRef>, is_declared: bool) -> Self {
        let n_folder_columns = folder_fields.len();
        fields.extend(folder_fields.iter().map(|field| Arc::new(Field::clone(field).with_nullable(true))));
        let schema = Arc::new(Schema::new(fields));
        Self { files, schema, n_folder_columns, is_declared, column_defaults: HashMap::new(), definition: None }
    }

    /// Whether other processes can reach the files: on a disk that they share, or on S3.
    pub fn is_shared(&self) -> bool {
        url_of(&self.files.places[0]).is_ok_and(|url| ["file", "s3"].contains(&url.scheme()))
    }

    /// Returns the files as they are now. The columns at `projection`, or all of them, must be readable.
    pub async fn snapshot(&self, projection: Option<&Vec<usize>>, session: &dyn Session) -> Result<Snapshot> {
        let listed = self.files.list(session).await?;
        // A declared table may be a folder that `INSERT` has yet to fill.
        if listed.is_empty()
            && !self.files.places.iter().all(|place| url_of(place).is_ok_and(|url| url.is_collection()))
        {
            return self.files.no_files();
        }
        let (fields, folder_fields) = self.schema.fields().split_at(self.schema.fields().len() - self.n_folder_columns);
        let readers = match self.files.format.as_text() {
            Some(_) => {
                let used = projection.cloned().unwrap_or_else(|| (0..fields.len()).collect());
                let table = profiles::Columns { fields, used: &used, is_declared: self.is_declared };
                profiles::readers(&self.files, &listed, table, session).await?.into_iter().map(Some).collect()
            }
            None => {
                schemas::check_fit(&self.files, &listed, fields, self.is_declared, session).await?;
                vec![None; listed.len()]
            }
        };
        let snapshot_file = |(file, reader): (&ListedFile, _)| {
            let folder_values = folder_fields.iter().map(|field| partitions::value(file, field)).collect();
            SnapshotFile::new(file, folder_values, reader)
        };
        let files = listed.iter().zip(readers).map(snapshot_file).collect();
        Snapshot::new(&self.files, files, self.schema.clone(), self.n_folder_columns)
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
        let folder = &self.files.places[0];
        if !url_of(folder)?.is_collection() || operation == InsertOp::Replace {
            return plan_err!(
                "INSERT adds files to a folder, whose LOCATION ends with a slash. To replace a file, use COPY"
            );
        }
        let folder_fields = &self.schema.fields()[self.schema.fields().len() - self.n_folder_columns..];
        let partitioned_by = folder_fields.iter().map(|field| field.name().clone()).collect();
        let mut options = profiles::write_options(&self.files)?;
        options.insert("format.append".into(), (operation == InsertOp::Append).to_string());
        let destination =
            Destination::new(folder, Some(self.files.format), partitioned_by, options, self.schema(), session)?;
        destination.insert_into(session, rows, operation).await
    }
}
