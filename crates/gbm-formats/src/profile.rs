//! The first pass over a file, in any of the formats: its columns, and what their values look like.

use serde::{Deserialize, Serialize};

use crate::cells::{CellStats, DecimalMark};
use crate::csv::{self, CsvLayout, CsvProfile};
use crate::excel::Sheet;
use crate::json::{self, JsonLayout, Shape};
use crate::source::Source;
use crate::{ReadOptions, Result};

/// A format whose files do not declare their types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFormat {
    /// Delimited text. The delimiter is found from the file, and this is the one that its extension suggests.
    Csv {
        /// A comma or a tab.
        usual_delimiter: u8,
    },
    /// An object on each line, or one array of objects.
    Json,
    /// One sheet of a workbook.
    Excel,
}

/// What one whole file holds.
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Layout {
    /// The file has no header and no rows.
    Empty,
    Csv(CsvLayout),
    /// The layout is that of the sheet as CSV text.
    Excel(CsvLayout),
    Json(JsonLayout),
}

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    /// Its position among the fields of a row.
    pub position: usize,
    /// The column of a CSV file or of a sheet is always a scalar.
    pub shape: Shape,
}

impl Layout {
    /// Returns the delimiter of the text from which the cells are read, unless the file is JSON.
    pub fn delimiter(&self) -> Option<u8> {
        match self {
            Self::Csv(layout) | Self::Excel(layout) => Some(layout.delimiter()),
            Self::Empty | Self::Json(_) => None,
        }
    }
}

/// Reads a whole file on up to `n_threads` threads. Whatever is malformed in it is an error.
pub fn profile(source: &dyn Source, format: TextFormat, options: &ReadOptions, n_threads: usize) -> Result<Profile> {
    let empty = Profile {
        layout: Layout::Empty,
        columns: Vec::new(),
        n_rows: 0,
        options: options.clone(),
        warnings: Vec::new(),
    };
    match format {
        TextFormat::Csv { usual_delimiter } => {
            let Some(found) = csv::profile(source, usual_delimiter, options, n_threads)? else { return Ok(empty) };
            Ok(of_csv(found, Layout::Csv, options.clone()))
        }
        TextFormat::Excel => {
            let sheet = Sheet::read(source, options.sheet.as_deref())?;
            let options = for_sheet(options, &sheet);
            let Some(mut found) = csv::profile(&sheet.csv, b',', &options, n_threads)? else { return Ok(empty) };
            for ((_, cells), last_typed_line) in found.columns.iter_mut().zip(sheet.last_typed_lines) {
                // What the workbook stores as text throughout is text, unless an option says how to read it.
                let is_parsed = !options.date_formats.is_empty() && cells.data_type().is_temporal();
                if last_typed_line < found.first_line && !cells.is_empty() && !is_parsed {
                    cells.keep_as_text();
                }
            }
            found.warnings.extend(sheet.warning);
            Ok(of_csv(found, Layout::Excel, options))
        }
        TextFormat::Json => {
            let found = json::profile(source, n_threads)?;
            let columns = found.columns.into_iter().enumerate();
            let columns = columns.map(|(position, (name, shape))| Column { name, position, shape }).collect();
            Ok(Profile { layout: Layout::Json(found.layout), columns, n_rows: found.n_rows, ..empty })
        }
    }
}

fn of_csv(found: CsvProfile, layout: fn(CsvLayout) -> Layout, options: ReadOptions) -> Profile {
    // A delimiter at the end of each line makes a column with no name and no values.
    let is_used = |(_, (name, cells)): &(usize, (String, CellStats))| !name.is_empty() || !cells.is_empty();
    let columns = found.columns.into_iter().enumerate().filter(is_used);
    let columns =
        columns.map(|(position, (name, cells))| Column { name, position, shape: Shape::Scalar(cells) }).collect();
    Profile { layout: layout(found.layout), columns, n_rows: found.n_rows, options, warnings: found.warnings }
}

/// Returns the options for a sheet's CSV text, whose punctuation is known.
fn for_sheet(options: &ReadOptions, sheet: &Sheet) -> ReadOptions {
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
