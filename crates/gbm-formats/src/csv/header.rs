//! Finds a CSV file's header, which may be below a title, and the position at which the rows begin.

use csv::StringRecord;

use super::dialect::{Dialect, Sample, find_delimiter};
use super::quotes;
use super::rows::{encoding_error, is_blank};
use crate::blocks::Position;
use crate::cells::{CellClass, CellParser};
use crate::error::{error, example_statement, excerpt};
use crate::source::bom_length;
use crate::{ReadOptions, Result};

const MAX_SAMPLED_ROWS: usize = 100;

pub(super) struct Header {
    pub dialect: Dialect,
    /// One trimmed name for each field.
    pub names: Vec<String>,
    /// Where the rows begin.
    pub end: Position,
    pub warnings: Vec<String>,
}

struct SampledRow {
    fields: StringRecord,
    /// The offset of the row's end, from the start of the sampled rows.
    end: usize,
    follows_blank_line: bool,
}

impl SampledRow {
    fn cell(&self, column: usize) -> &str {
        self.fields.get(column).unwrap_or_default().trim()
    }

    /// Returns the column and the trimmed text of each cell that is not empty.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.fields.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty())
    }
}

/// Returns the header, or `None` if the file has no rows at all.
pub(super) fn find(sample: &Sample, default_delimiter: u8, options: &ReadOptions) -> Result<Option<Header>> {
    let parser = options.cell_parser()?;
    let mut n_skipped_bytes = bom_length(&sample.text);
    for _ in 0..options.skip_rows.unwrap_or(0).min(sample.text.len()) {
        n_skipped_bytes += line_length(&sample.text[n_skipped_bytes..]);
    }
    let mut given_delimiter = options.delimiter;
    // Excel names the delimiter in a first line such as `sep=;`.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = sample.text[n_skipped_bytes..] {
        given_delimiter.get_or_insert(delimiter);
        n_skipped_bytes += line_length(&sample.text[n_skipped_bytes..]);
    }
    let (start, text) = (Position::START.after(&sample.text[..n_skipped_bytes]), &sample.text[n_skipped_bytes..]);

    let default_dialect = Dialect::new(default_delimiter, options);
    let mut dialect = Dialect::new(given_delimiter.unwrap_or_else(|| find_delimiter(text, &default_dialect)), options);
    let may_have_title = options.has_header && options.skip_rows.is_none();
    let mut rows = sampled_rows(text, &dialect, sample.is_whole_file);
    let n_title_rows = if may_have_title { count_title_rows(&rows, &parser) } else { 0 };
    if given_delimiter.is_none() && rows.get(n_title_rows).is_some_and(|header| header.fields.len() == 1) {
        // The header lacks the detected delimiter, so the file has one column whose values contain that character.
        (rows, dialect) = (sampled_rows(text, &default_dialect, sample.is_whole_file), default_dialect);
    }
    let Some([first, below @ ..]) = rows.get(n_title_rows..) else {
        return if sample.is_whole_file {
            Ok(None)
        } else {
            Err(error!("no header was found in the file's first lines"))
        };
    };
    let title_end = n_title_rows.checked_sub(1).map_or(0, |last| rows[last].end);
    let (header_start, header_text) = (start.after(&text[..title_end]), &text[title_end..first.end]);
    dialect.is_padded = first.fields.len() > 1 && first.fields.iter().skip(1).all(|field| field.starts_with(' '));
    let names = read_names(header_text, header_start, &dialect)?;
    if !options.has_header {
        let names = (1..=names.len()).map(|number| format!("column_{number}")).collect();
        return Ok(Some(Header { dialect, names, end: start, warnings: Vec::new() }));
    }

    let (mut end, mut warnings) = (first.end, Vec::new());
    // A header with a blank name looks the same as a title that a spreadsheet has padded with delimiters.
    if n_title_rows == 1 && rows[0].fields.len() == first.fields.len() && !first.follows_blank_line {
        let title = excerpt(rows[0].filled().next().map_or("", |(_, cell)| cell));
        warnings.push(format!(
            "its first row, '{title}', was taken for a title. The option skip_rows 0 makes it the header"
        ));
    }
    if let [second, others @ ..] = below
        && may_have_title
        && is_row_of_units(second, others, &parser)
    {
        end = second.end;
        warnings.push("the row under its header holds units, and was left out. The option skip_rows 0 keeps it".into());
    }
    if looks_like_data(first, below, &parser) {
        let remedy = example_statement("has_header false");
        warnings.push(format!("its first row was taken for the header, but looks like data. If it is: {remedy}"));
    }
    Ok(Some(Header { dialect, names, end: start.after(&text[..end]), warnings }))
}

/// Returns the length of the first line, with its line end.
fn line_length(text: &[u8]) -> usize {
    match memchr::memchr2(b'\n', b'\r', text) {
        Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
        Some(end) => end + 1,
        None => text.len(),
    }
}

fn read_names(header: &[u8], start: Position, dialect: &Dialect) -> Result<Vec<String>> {
    quotes::check_last_rows(header, start, dialect)?;
    let header = quotes::without_padding(header, dialect);
    let rows: Vec<_> =
        dialect.reader(&header).into_records().collect::<Result<_, _>>().map_err(|_| encoding_error("UTF-8", start))?;
    // Blank rows may come before it.
    Ok(rows.last().into_iter().flatten().map(|name| name.trim().into()).collect())
}

/// Returns the first rows that are not blank.
fn sampled_rows(text: &[u8], dialect: &Dialect, is_whole_file: bool) -> Vec<SampledRow> {
    let (mut reader, mut record, mut rows) = (dialect.reader(text), csv::ByteRecord::new(), Vec::<SampledRow>::new());
    while rows.len() < MAX_SAMPLED_ROWS && reader.read_byte_record(&mut record).unwrap_or(false) {
        let mut end = reader.position().byte() as usize;
        // The reader stops between the two bytes of a Windows line end.
        end += usize::from(text[..end].ends_with(b"\r") && text[end..].starts_with(b"\n"));
        let fields = StringRecord::from_byte_record_lossy(record.clone());
        if !is_blank(&fields) && (is_whole_file || end < text.len()) {
            let gap = &text[rows.last().map_or(0, |previous| previous.end)..];
            let is_filler = |byte: &u8| byte.is_ascii_whitespace() || *byte == dialect.delimiter;
            rows.push(SampledRow { fields, end, follows_blank_line: gap[..line_length(gap)].iter().all(is_filler) });
        }
    }
    rows
}

/// Returns the class of a column's first typed cell, if more than two thirds of the cells in `rows` are of that type or
/// NULL.
fn column_class(rows: &[SampledRow], column: usize, parser: &CellParser) -> Option<CellClass> {
    let classes = || rows.iter().map(|row| parser.classify(row.cell(column)));
    let first = classes().find(|class| class.is_typed())?;
    // A few exceptions are allowed, because one row may hold units or totals.
    let n_exceptions = classes().filter(|class| !class.shares_type_with(first)).count();
    (n_exceptions * 3 < rows.len()).then_some(first)
}

/// Returns the number of rows above the header. They may hold a title, the details of an export, or the names of groups
/// of columns.
///
/// The header is the first row that names every column in use. The rows above it are skipped only if it is clearly a
/// header: it holds only names, and it is above numbers or dates, or below a blank line or a comment.
fn count_title_rows(rows: &[SampledRow], parser: &CellParser) -> usize {
    let is_comment = |row: &SampledRow| row.cell(0).starts_with("# ") || row.cell(0).starts_with("```");
    let Some(last) = rows.last() else { return 0 };
    // The later half of the sample is below any title, so most of its rows are as wide as the header.
    let later = &rows[rows.len() / 2..];
    let width = later[(later.len() - 1) / 2].fields.len().max(last.fields.len());
    // The first column needs no name, because pandas and R write the row labels there without one.
    let columns_in_use: Vec<usize> =
        (1..width).filter(|&column| later.iter().any(|row| !row.cell(column).is_empty())).collect();
    let names_every_column = |row: &SampledRow| columns_in_use.iter().all(|&column| !row.cell(column).is_empty());
    let Some(position @ 1..) = rows.iter().position(|row| names_every_column(row) && !is_comment(row)) else {
        return 0;
    };

    let (header, below) = (&rows[position], &rows[position + 1..]);
    let is_year = |cell: &str| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let is_name = |(column, cell): (usize, &str)| parser.classify(cell).is_text() || (column > 0 && is_year(cell));
    let is_above_values = || header.filled().any(|(column, _)| column_class(below, column, parser).is_some());
    // A comment that names every column, such as `# name,city`, is itself the header.
    let above = &rows[position - 1];
    let is_set_apart = !names_every_column(above) && (header.follows_blank_line || is_comment(above));
    let is_header = header.fields.len() > 1 && header.filled().all(is_name) && (is_set_apart || is_above_values());
    // If many rows of values come before a few wider lines, those rows are the table, and the wider lines are its
    // footer.
    let n_value_rows_above = rows[..position].iter().filter(|row| row.filled().count() > 1).count();
    let is_footer = n_value_rows_above > 4 * below.len();
    if is_header && !is_footer { position } else { 0 }
}

/// Returns whether a row holds only units, each above a column of numbers or other typed values.
fn is_row_of_units(row: &SampledRow, below: &[SampledRow], parser: &CellParser) -> bool {
    let mut words = row.filled().filter(|(_, cell)| parser.classify(cell).is_text()).peekable();
    words.peek().is_some()
        && words.all(|(column, cell)| is_unit(cell) && column_class(below, column, parser).is_some())
        && row.filled().all(|(_, cell)| !parser.classify(cell).is_typed())
        && row.fields.len() > 1
}

/// Returns whether a cell is a known unit or a symbol. Other words do not count, since a row with `ND` or `refused` is
/// data.
fn is_unit(cell: &str) -> bool {
    const UNITS: &str = "mg g kg t lb lbs oz mm cm m km in ft mi m2 m3 ha ml l ms s sec min h hours days weeks months years \
        pcs units W kW kWh MWh Hz Pa hPa bar ppm rpm EUR USD GBP CHF JPY CAD AUD INR CNY";
    let is_known = |word: &str| UNITS.split_whitespace().any(|unit| unit == word);
    let without_brackets = cell.trim_matches(['(', ')', '[', ']']);
    let is_symbol = without_brackets.chars().count() <= 3 && !without_brackets.contains(|c: char| c.is_ascii_digit());
    without_brackets.split('/').all(is_known)
        || (is_symbol && cell.contains(['%', '$', '€', '£', '¥', '°', '²', '³', 'µ']))
}

/// Returns whether the first row has numbers or dates wherever the rows below it do, as in a file with no header.
fn looks_like_data(first: &SampledRow, below: &[SampledRow], parser: &CellParser) -> bool {
    let class = |column: usize| parser.classify(first.cell(column));
    let columns = || 0..first.fields.len();
    // pandas writes the header 0, 1, 2, ... for a table that has no column names.
    let is_numbering = first.filled().enumerate().all(|(number, (_, cell))| cell.parse() == Ok(number));
    if is_numbering || !columns().any(|column| class(column).is_typed()) {
        return false;
    }
    let mut typed_columns =
        columns().filter_map(|column| Some((class(column), column_class(below, column, parser)?))).peekable();
    let matches_rows_below =
        typed_columns.peek().is_some() && typed_columns.all(|(first, below)| first.shares_type_with(below));
    // A wide table's header is one name followed by numbers or dates, such as `country,2023,2024`.
    let is_wide_header = || class(0).is_text() && columns().skip(1).all(|column| class(column).is_typed());
    matches_rows_below && !is_wide_header()
}
