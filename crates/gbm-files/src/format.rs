//! Determines a file's format and compression, from its name or from `STORED AS`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::common::{internal_datafusion_err, plan_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use gbm_formats::TextFormat;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
    Csv,
    /// CSV with tabs.
    Tsv,
    Json,
    Excel,
    Arrow,
    Parquet,
    Avro,
}

/// The extensions of each format, which are also its names in `STORED AS`. `COPY` to a folder uses the first one.
const EXTENSIONS: [(Format, &[&str]); 7] = [
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab", "txt"]),
    (Format::Json, &["json", "jsonl", "ndjson"]),
    (Format::Excel, &["xlsx", "xlsm", "xlsb", "xls", "ods"]),
    (Format::Arrow, &["arrow", "feather", "ipc", "arrows"]),
    (Format::Parquet, &["parquet", "pq"]),
    (Format::Avro, &["avro"]),
];
const COMPRESSIONS: [(Compression, &[&str]); 4] = [
    (Compression::GZIP, &["gz", "gzip"]),
    (Compression::BZIP2, &["bz2"]),
    (Compression::XZ, &["xz"]),
    (Compression::ZSTD, &["zst", "zstd"]),
];

/// Returns the value for which `table` lists `name`, ignoring case.
fn look_up<T: Copy>(table: &[(T, &[&str])], name: &str) -> Option<T> {
    table.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name))).map(|&(value, _)| value)
}

/// Returns the compression that a file's name indicates, and the name without the extension for that compression.
pub(crate) fn split_compression(name: &str) -> (Compression, &str) {
    let split = name.rsplit_once('.').and_then(|(stem, extension)| Some((look_up(&COMPRESSIONS, extension)?, stem)));
    split.unwrap_or((Compression::UNCOMPRESSED, name))
}

/// Returns a file's extension, ignoring any compression: `csv` for `sales.csv.gz`.
pub(crate) fn extension_of(name: &str) -> &str {
    split_compression(name).1.rsplit_once('.').map_or("", |(_, extension)| extension)
}

impl Format {
    pub fn of_file(name: &str) -> Option<Self> {
        look_up(&EXTENSIONS, extension_of(name))
    }

    pub fn from_name(stored_as: &str) -> Result<Self> {
        look_up(&EXTENSIONS, stored_as).ok_or_else(|| {
            plan_datafusion_err!(
                "there is no format {stored_as}. Write STORED AS CSV, TSV, JSON, XLSX, ARROW or PARQUET"
            )
        })
    }

    /// Returns every name that `STORED AS` takes.
    pub fn names() -> impl Iterator<Item = String> {
        EXTENSIONS.iter().flat_map(|(_, names)| names.iter().map(|name| name.to_uppercase()))
    }

    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|&&(format, _)| format == self).map_or("", |(_, names)| names[0])
    }

    /// Returns whether files of the two formats can be read as one table.
    pub fn is_compatible_with(self, other: Self) -> bool {
        self == other || (self.is_delimited() && other.is_delimited())
    }

    pub fn is_delimited(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// Returns whether a whole file of this format may be compressed. The other formats compress data internally.
    pub fn is_compressible(self) -> bool {
        self.is_delimited() || self == Self::Json
    }

    /// Returns the format for `gbm-formats`, or `None` for a format whose files store their own schema.
    pub fn as_text(self) -> Option<TextFormat> {
        match self {
            Self::Csv => Some(TextFormat::Csv { default_delimiter: b',' }),
            Self::Tsv => Some(TextFormat::Csv { default_delimiter: b'\t' }),
            Self::Json => Some(TextFormat::Json),
            Self::Excel => Some(TextFormat::Excel),
            Self::Arrow | Self::Parquet | Self::Avro => None,
        }
    }

    /// Returns DataFusion's implementation of the format, and checks the options. DataFusion has none for Excel.
    pub fn datafusion_format(
        self,
        session: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let name = if self.is_delimited() { "csv" } else { self.extension() };
        let factory = state_of(session)?.get_file_format_factory(name);
        factory.ok_or_else(|| plan_datafusion_err!("this build lacks the format {name}"))?.create(session, options)
    }
}

pub(crate) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    session.as_any().downcast_ref().ok_or_else(|| internal_datafusion_err!("files need a SessionState"))
}
