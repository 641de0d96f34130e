//! Finds the table in a CSV file: its header, which may stand under a title, and where its rows begin.

use csv::StringRecord;

use super::dialect::{Dialect, Sample, find_delimiter};
use super::quotes;
use super::rows::{is_blank, not_in_encoding};
use crate::blocks::Position;
use crate::cells::{CellParser, Look};
use crate::error::{error, excerpt, with_option};
use crate::source::mark_length;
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
    /// The offset of its end, from the start of the sampled rows.
    end: usize,
    follows_blank_line: bool,
}

impl SampledRow {
    fn cell(&self, column: usize) -> &str {
        self.fields.get(column).unwrap_or_default().trim()
    }

    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.fields.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty())
    }
}

/// Returns the header, or `None` if the file has no rows at all.
pub(super) fn find(sample: &Sample, usual_delimiter: u8, options: &ReadOptions) -> Result<Option<Header>> {
    let parser = CellParser::new(options)?;
    let mut skipped = mark_length(&sample.text);
    for _ in 0..options.skip_rows.unwrap_or(0).min(sample.text.len()) {
        skipped += line_length(&sample.text[skipped..]);
    }
    let mut given_delimiter = options.delimiter;
    // Excel's own way to name the delimiter.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = sample.text[skipped..] {
        given_delimiter.get_or_insert(delimiter);
        skipped += line_length(&sample.text[skipped..]);
    }
    let (start, text) = (Position::START.after(&sample.text[..skipped]), &sample.text[skipped..]);

    let usual = Dialect::new(usual_delimiter, options);
    let mut dialect = Dialect::new(given_delimiter.unwrap_or_else(|| find_delimiter(text, &usual)), options);
    let may_have_title = options.has_header && options.skip_rows.is_none();
    let mut rows = sampled_rows(text, &dialect, sample.is_whole_file);
    let n_title_rows = if may_have_title { count_title_rows(&rows, &parser) } else { 0 };
    if given_delimiter.is_none() && rows.get(n_title_rows).is_some_and(|header| header.fields.len() == 1) {
        // The header has no such delimiter, so the file is one column of lists.
        (rows, dialect) = (sampled_rows(text, &usual, sample.is_whole_file), usual);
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
    // A header with a blank name looks the same as a title that a spreadsheet has padded.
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
    if is_data(first, below, &parser) {
        let remedy = with_option("has_header false");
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
    let rows: Vec<_> = dialect
        .reader(&header)
        .into_records()
        .collect::<Result<_, _>>()
        .map_err(|_| not_in_encoding("UTF-8", start))?;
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

/// Returns the look of a column's first typed cell, if all of its cells in these rows are of that type or NULL.
fn typed_look(rows: &[SampledRow], column: usize, parser: &CellParser) -> Option<Look> {
    let looks = || rows.iter().map(|row| parser.look(row.cell(column)));
    let first = looks().find(|look| look.is_typed())?;
    // One row may be a row of units or of totals.
    (looks().filter(|look| !look.is_like(first)).count() * 3 < rows.len()).then_some(first)
}

/// Returns the number of rows above the header: a title, an export's details, or the names of groups of columns.
///
/// The header is the first row that names every column in use. The rows above it are left out only if it is plainly a
/// header: it holds only names, and it stands above numbers or dates, or below a blank line or a comment.
fn count_title_rows(rows: &[SampledRow], parser: &CellParser) -> usize {
    let is_comment = |row: &SampledRow| row.cell(0).starts_with("# ") || row.cell(0).starts_with("```");
    let Some(last) = rows.last() else { return 0 };
    // Most rows of the table's later half are as wide as its header.
    let later = &rows[rows.len() / 2..];
    let width = later[(later.len() - 1) / 2].fields.len().max(last.fields.len());
    // pandas and R give their first column, which holds the rows' labels, no name.
    let in_use: Vec<usize> =
        (1..width).filter(|&column| later.iter().any(|row| !row.cell(column).is_empty())).collect();
    let names_all = |row: &SampledRow| in_use.iter().all(|&column| !row.cell(column).is_empty());
    let Some(position @ 1..) = rows.iter().position(|row| names_all(row) && !is_comment(row)) else { return 0 };

    let (header, below) = (&rows[position], &rows[position + 1..]);
    let is_year = |cell: &str| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let is_name = |(column, cell): (usize, &str)| parser.look(cell).is_text() || (column > 0 && is_year(cell));
    let is_above_values = || header.filled().any(|(column, _)| typed_look(below, column, parser).is_some());
    // `# name,city` is a header itself.
    let above = &rows[position - 1];
    let is_set_apart = !names_all(above) && (header.follows_blank_line || is_comment(above));
    let is_header = header.fields.len() > 1 && header.filled().all(is_name) && (is_set_apart || is_above_values());
    // Many rows of values above a few wider lines are the table itself, and those lines are its footer.
    let is_footer = rows[..position].iter().filter(|row| row.filled().count() > 1).count() > 4 * below.len();
    if is_header && !is_footer { position } else { 0 }
}

/// Whether a row has no value of its own, but only units above columns of numbers.
fn is_row_of_units(row: &SampledRow, below: &[SampledRow], parser: &CellParser) -> bool {
    let mut words = row.filled().filter(|(_, cell)| parser.look(cell).is_text()).peekable();
    words.peek().is_some()
        && words.all(|(column, cell)| is_unit(cell) && typed_look(below, column, parser).is_some())
        && row.filled().all(|(_, cell)| !parser.look(cell).is_typed())
        && row.fields.len() > 1
}

/// Only what is plainly a unit counts, since a row with `ND` or `refused` is data.
fn is_unit(cell: &str) -> bool {
    const UNITS: &str = "mg g kg t lb lbs oz mm cm m km in ft mi m2 m3 ha ml l ms s sec min h hours days weeks months years \
        pcs units W kW kWh MWh Hz Pa hPa bar ppm rpm EUR USD GBP CHF JPY CAD AUD INR CNY";
    let is_known = |word: &str| UNITS.split_whitespace().any(|unit| unit == word);
    let without_brackets = cell.trim_matches(['(', ')', '[', ']']);
    let is_symbol = without_brackets.chars().count() <= 3 && !without_brackets.contains(|c: char| c.is_ascii_digit());
    without_brackets.split('/').all(is_known)
        || (is_symbol && cell.contains(['%', '$', '€', '£', '¥', '°', '²', '³', 'µ']))
}

/// Whether a first row has numbers or dates wherever the rows below it do, as in a file with no header.
fn is_data(first: &SampledRow, below: &[SampledRow], parser: &CellParser) -> bool {
    let look = |column: usize| parser.look(first.cell(column));
    let columns = || 0..first.fields.len();
    // pandas numbers the columns of a table that has no names.
    let is_numbering = first.filled().enumerate().all(|(number, (_, cell))| cell.parse() == Ok(number));
    if is_numbering || !columns().any(|column| look(column).is_typed()) {
        return false;
    }
    let mut typed = columns().filter_map(|column| Some((look(column), typed_look(below, column, parser)?))).peekable();
    let has_label =
        |column| look(column).is_text() && column == 0 && columns().skip(1).all(|other| look(other).is_typed());
    typed.peek().is_some() && typed.all(|(above, below)| above.is_like(below)) && !has_label(0)
}
