//! The first pass over a file of any format. It finds the columns, and the types that their values could have.

use serde::{Deserialize, Serialize};

use crate::cells::{CellStats, DecimalMark};
use crate::csv::{self, CsvLayout, CsvProfile};
use crate::excel::Sheet;
use crate::json::{self, JsonLayout, Shape};
use crate::source::Source;
use crate::{ReadOptions, Result};

/// A format whose files do not store a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFormat {
    /// Delimited text. The delimiter is detected from the file's contents.
    Csv {
        /// The delimiter that the file's extension suggests: a comma or a tab.
        default_delimiter: u8,
    },
    /// An object on each line, or one array of objects.
    Json,
    /// One sheet of a workbook.
    Excel,
}

/// A summary of one whole file, from which its columns' types are inferred.
#[derive(Debug)]
pub struct Profile {
    pub(crate) layout: Layout,
    pub(crate) columns: Vec<Column>,
    pub(crate) n_rows: usize,
    /// The options as they apply to this file's rows.
    pub(crate) options: ReadOptions,
    /// What the reader has assumed about the file, or left out of it.
    pub warnings: Vec<String>,
}

/// Where a file's rows are, and how they are written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Layout {
    /// The file has no header and no rows.
    Empty,
    Csv(CsvLayout),
    /// The layout of the sheet after its conversion to CSV text.
    Excel(CsvLayout),
    Json(JsonLayout),
}

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    /// The column's position among the fields of a row.
    pub position: usize,
    /// For a CSV file or a sheet, this is always [`Shape::Scalar`].
    pub shape: Shape,
}

impl Layout {
    /// Returns the delimiter of the CSV text from which the cells are read, or `None` if there is no such text.
    pub fn delimiter(&self) -> Option<u8> {
        match self {
            Self::Csv(layout) | Self::Excel(layout) => Some(layout.delimiter()),
            Self::Empty | Self::Json(_) => None,
        }
    }
}

/// Reads a whole file on up to `n_threads` threads, and returns its profile. Fails if any part of the file is
/// malformed.
pub fn profile(source: &dyn Source, format: TextFormat, options: &ReadOptions, n_threads: usize) -> Result<Profile> {
    let empty = Profile {
        layout: Layout::Empty,
        columns: Vec::new(),
        n_rows: 0,
        options: options.clone(),
        warnings: Vec::new(),
    };
    match format {
        TextFormat::Csv { default_delimiter } => {
            let Some(profile) = csv::profile(source, default_delimiter, options, n_threads)? else { return Ok(empty) };
            Ok(from_csv_profile(profile, Layout::Csv, options.clone()))
        }
        TextFormat::Excel => {
            let sheet = Sheet::read(source, options.sheet.as_deref())?;
            let options = options_for_sheet(options, &sheet);
            let Some(mut profile) = csv::profile(&sheet.csv, b',', &options, n_threads)? else { return Ok(empty) };
            for ((_, cells), last_typed_line) in profile.columns.iter_mut().zip(sheet.last_typed_lines) {
                // A column that the workbook stores entirely as text stays text, unless a date format applies to it.
                let is_stored_as_text = last_typed_line < profile.first_line && !cells.is_empty();
                let has_date_format = !options.date_formats.is_empty() && cells.data_type().is_temporal();
                if is_stored_as_text && !has_date_format {
                    cells.keep_as_text();
                }
            }
            profile.warnings.extend(sheet.warning);
            Ok(from_csv_profile(profile, Layout::Excel, options))
        }
        TextFormat::Json => {
            let profile = json::profile(source, n_threads)?;
            let columns = profile.columns.into_iter().enumerate();
            let columns = columns.map(|(position, (name, shape))| Column { name, position, shape }).collect();
            Ok(Profile { layout: Layout::Json(profile.layout), columns, n_rows: profile.n_rows, ..empty })
        }
    }
}

fn from_csv_profile(profile: CsvProfile, layout: fn(CsvLayout) -> Layout, options: ReadOptions) -> Profile {
    // A delimiter at the end of each line makes a column with no name and no values.
    let is_used = |(_, (name, cells)): &(usize, (String, CellStats))| !name.is_empty() || !cells.is_empty();
    let columns = profile.columns.into_iter().enumerate().filter(is_used);
    let columns =
        columns.map(|(position, (name, cells))| Column { name, position, shape: Shape::Scalar(cells) }).collect();
    Profile { layout: layout(profile.layout), columns, n_rows: profile.n_rows, options, warnings: profile.warnings }
}

/// Returns the options for reading a sheet's CSV text, whose delimiter, encoding and decimal mark are known.
fn options_for_sheet(options: &ReadOptions, sheet: &Sheet) -> ReadOptions {
    let ReadOptions { has_header, skip_rows, skip_footer, date_formats, null_patterns, sheet: name, .. } =
        options.clone();
    ReadOptions {
        delimiter: Some(b','),
        encoding: Some(encoding_rs::UTF_8.name().into()),
        decimal_mark: Some(DecimalMark::Point),
        newlines_in_values: true,
        skip_rows: skip_rows.map(|n_rows| n_rows.saturating_sub(sheet.n_rows_above)),
        sheet: name,
        has_header,
        skip_footer,
        date_formats,
        null_patterns,
        ..ReadOptions::default()
    }
}
