//! Where a `COPY` writes, and how. Whatever can be refused is refused here, before the query runs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::common::{GetExt, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

use super::sink::Sink;
use crate::format::{Format, extension_of, split_compression, state_of};
use crate::listing::url_of;

/// A file or a folder, as a table that can only be written.
#[derive(Clone)]
pub struct Destination {
    /// The path or URL as the user wrote it.
    pub(super) place: String,
    pub(super) url: ListingTableUrl,
    pub(super) is_folder: bool,
    /// Whether a folder keeps the files of earlier statements.
    pub(super) appends: bool,
    pub(super) format: Format,
    /// The ending of a folder's files, such as `csv.gz`.
    pub(super) extension: String,
    /// The options for DataFusion's writer.
    pub(super) options: HashMap<String, String>,
    pub(super) schema: SchemaRef,
    /// The positions of the columns that name the folders, and of those that go in the files.
    pub(super) folder_columns: Vec<usize>,
    pub(super) file_columns: Vec<usize>,
}

/// The options are left out, since one may be a key.
impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} to '{}'", self.format, self.place)
    }
}

impl Destination {
    /// Returns the path or URL to which a plan copies, if it is the plan of a `COPY`.
    pub fn of_copy(plan: &LogicalPlan) -> Option<String> {
        let LogicalPlan::Dml(insert) = plan else { return None };
        Some(source_as_provider(&insert.target).ok()?.downcast_ref::<Self>()?.place.clone())
    }

    pub(crate) fn new(
        place: &str,
        stored_as: Option<Format>,
        partitioned_by: Vec<String>,
        mut options: HashMap<String, String>,
        schema: SchemaRef,
        session: &dyn Session,
    ) -> Result<Self> {
        let url = url_of(place)?;
        let name = url.prefix().filename().unwrap_or_default();
        let format = stored_as.or(Format::of_file(name)).ok_or_else(|| {
            plan_datafusion_err!("the name '{place}' does not tell a format. Add STORED AS PARQUET, CSV, JSON or XLSX")
        })?;
        if format == Format::Excel && stored_as.is_none() && !extension_of(name).eq_ignore_ascii_case("xlsx") {
            return plan_err!("COPY writes Excel workbooks only as .xlsx");
        }
        let is_existing_file = url.get_url().to_file_path().is_ok_and(|path| path.exists() && !path.is_dir());
        let is_folder = url.is_collection() || !partitioned_by.is_empty() || (!name.contains('.') && !is_existing_file);

        let mut take_flag = |key: &str| {
            let invalid = |value| plan_datafusion_err!("the option {key} must be true or false, not '{value}'");
            options
                .remove(key)
                .map(|value| value.to_lowercase().parse::<bool>().map_err(|_| invalid(value)))
                .transpose()
        };
        let appends = take_flag("format.append")?.unwrap_or(false);
        if appends && !is_folder {
            return plan_err!("append adds files to a folder, and '{place}' is one file");
        }
        let keeps_by_default = session.config_options().execution.keep_partition_by_columns;
        let keeps_folder_columns = take_flag("execution.keep_partition_by_columns")?.unwrap_or(keeps_by_default);
        let folder_columns = partitioned_by.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        // A file with no columns could not count its rows.
        let keeps_folder_columns = keeps_folder_columns || folder_columns.len() == schema.fields().len();
        let file_columns =
            (0..schema.fields().len()).filter(|column| keeps_folder_columns || !folder_columns.contains(column));

        let mut extension = format.extension().to_owned();
        if format.is_compressible() {
            let by_name = if is_folder { Compression::UNCOMPRESSED } else { split_compression(name).0 };
            let compression = options.entry("format.compression".into()).or_insert(by_name.to_string());
            extension += &compression.parse::<FileCompressionType>()?.get_ext();
        }
        if format == Format::Tsv {
            options.entry("format.delimiter".into()).or_insert("\t".into());
        }
        let (place, file_columns) = (place.into(), file_columns.collect());
        let destination =
            Self { place, url, is_folder, appends, format, extension, options, schema, folder_columns, file_columns };
        destination.check(session).map(|()| destination)
    }

    /// Refuses an option or a column that the format does not take.
    fn check(&self, session: &dyn Session) -> Result<()> {
        match (self.format, self.options.keys().next()) {
            (Format::Excel, Some(name)) => {
                return plan_err!("an Excel file takes no option {}", name.replacen("format.", "", 1));
            }
            (Format::Excel, None) => {}
            (format, _) => _ = format.in_engine(session, &self.options)?,
        }
        for field in self.schema.fields().iter().filter(|_| self.format.is_delimited() || self.format == Format::Excel)
        {
            let (name, format) = (field.name(), if self.format == Format::Excel { "Excel" } else { "CSV" });
            if field.data_type().is_nested() {
                return plan_err!(
                    "the column {name} holds lists or structs, which {format} cannot. Select unnest(unnest(x)) for a \
                     list of structs, or unnest(x) for a list or a struct; or copy to a .json or .parquet file"
                );
            }
            if field.data_type().is_binary() && self.format == Format::Excel {
                return plan_err!(
                    "the column {name} holds models or bytes, which Excel cannot. Copy to a .parquet file"
                );
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableProvider for Destination {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("the destination of a COPY cannot be read")
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        rows: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Analysis may have widened a type, and knows better than the statement's plan which columns can be NULL.
        let typed = |(named, field): (&FieldRef, &FieldRef)| {
            Field::clone(field).with_name(named.name()).with_nullable(named.is_nullable() || field.is_nullable())
        };
        let fields: Vec<_> = self.schema.fields().iter().zip(rows.schema().fields()).map(typed).collect();
        let destination = Self { schema: Schema::new(fields).into(), ..self.clone() };
        let order = rows.properties().output_ordering().cloned().map(Into::into);
        Ok(Arc::new(DataSinkExec::new(rows, Arc::new(Sink::new(destination, state_of(session)?.clone())), order)))
    }
}
