//! Describes where a `COPY` writes, and in what format. Invalid options and columns are rejected before the query runs.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::common::{GetExt, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::format::{Format, extension_of, split_compression};
use crate::listing::url_of;

/// A file or a folder, as a write-only table.
#[derive(Clone)]
pub struct Destination {
    /// The path or URL as the user wrote it.
    pub(super) path: String,
    pub(super) url: ListingTableUrl,
    pub(super) is_folder: bool,
    /// Whether a folder keeps the files of earlier statements.
    pub(super) appends: bool,
    pub(super) format: Format,
    /// The extension of the files in a folder, such as `csv.gz`.
    pub(super) extension: String,
    /// The options for DataFusion's writer.
    pub(super) options: HashMap<String, String>,
    pub(super) schema: SchemaRef,
    /// The positions of the columns whose values name the folders.
    pub(super) partition_columns: Vec<usize>,
    /// The positions of the columns that are written to the files.
    pub(super) file_columns: Vec<usize>,
}

/// The options are left out, since one of them may be a secret key.
impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} to '{}'", self.format, self.path)
    }
}

impl Destination {
    /// Returns the path or URL that a plan writes to, if it is the plan of a `COPY`.
    pub fn of_copy(plan: &LogicalPlan) -> Option<String> {
        let LogicalPlan::Dml(insert) = plan else { return None };
        Some(source_as_provider(&insert.target).ok()?.downcast_ref::<Self>()?.path.clone())
    }

    /// Decides the format, the compression and whether `path` is a folder, and checks the options and the columns.
    pub(crate) fn resolve(
        path: &str,
        stored_as: Option<Format>,
        partitioned_by: Vec<String>,
        mut options: HashMap<String, String>,
        schema: SchemaRef,
        session: &dyn Session,
    ) -> Result<Self> {
        let url = url_of(path)?;
        let name = url.prefix().filename().unwrap_or_default();
        let format = stored_as.or(Format::of_file(name)).ok_or_else(|| {
            plan_datafusion_err!("the name '{path}' does not tell a format. Add STORED AS PARQUET, CSV, JSON or XLSX")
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
            return plan_err!("append adds files to a folder, and '{path}' is one file");
        }
        let keeps_by_default = session.config_options().execution.keep_partition_by_columns;
        let keeps_partition_columns = take_flag("execution.keep_partition_by_columns")?.unwrap_or(keeps_by_default);
        let partition_columns =
            partitioned_by.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        // If all columns are partition columns they stay in the files, since a file with no columns has no rows.
        let keeps_partition_columns = keeps_partition_columns || partition_columns.len() == schema.fields().len();
        let file_columns =
            (0..schema.fields().len()).filter(|column| keeps_partition_columns || !partition_columns.contains(column));

        let mut extension = format.extension().to_owned();
        if format.is_compressible() {
            let by_name = if is_folder { Compression::UNCOMPRESSED } else { split_compression(name).0 };
            let compression = options.entry("format.compression".into()).or_insert(by_name.to_string());
            extension += &compression.parse::<FileCompressionType>()?.get_ext();
        }
        if format == Format::Tsv {
            options.entry("format.delimiter".into()).or_insert("\t".into());
        }
        let (path, file_columns) = (path.into(), file_columns.collect());
        let destination =
            Self { path, url, is_folder, appends, format, extension, options, schema, partition_columns, file_columns };
        destination.check(session).map(|()| destination)
    }

    /// Returns the path on the local disk, or `None` if the destination is in an object store.
    pub(super) fn local_path(&self) -> Option<PathBuf> {
        self.url.get_url().to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    /// Fails if the format does not support one of the options or columns.
    fn check(&self, session: &dyn Session) -> Result<()> {
        match (self.format, self.options.keys().next()) {
            (Format::Excel, Some(name)) => {
                return plan_err!("an Excel file takes no option {}", name.replacen("format.", "", 1));
            }
            (Format::Excel, None) => {}
            (format, _) => _ = format.datafusion_format(session, &self.options)?,
        }
        let format = match self.format {
            Format::Excel => "Excel",
            Format::Csv | Format::Tsv => "CSV",
            _ => return Ok(()),
        };
        for field in self.schema.fields() {
            let name = field.name();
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
