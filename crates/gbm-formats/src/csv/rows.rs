//! Iterates over the rows of a block, and checks that each row has as many fields as the header.

use std::borrow::Cow;
use std::ops::Range;

use csv::{ErrorKind, StringRecord};
use serde::{Deserialize, Serialize};

use super::dialect::Dialect;
use super::{plain, quotes};
use crate::Result;
use crate::blocks::Position;
use crate::error::{error, example_statement, excerpt};

/// How a file's rows are split into fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowFormat {
    pub dialect: Dialect,
    /// The number of fields in the header.
    pub width: usize,
    /// The number of fields up to the last one that has a name. A row may leave out the unnamed fields after that.
    pub min_width: usize,
    pub allows_short_rows: bool,
}

pub(super) struct Row<'a> {
    /// The text that holds the fields.
    source: &'a str,
    /// The byte range of each field in `source`.
    fields: &'a [Range<usize>],
    block: &'a [u8],
    block_start: Position,
    /// The byte range of the row in `block`.
    range: Range<usize>,
}

impl Row<'_> {
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|range| &self.source[range.clone()])
    }

    /// Returns a field, which is empty if the row is too short to have it.
    #[inline]
    pub fn field(&self, position: usize) -> &str {
        self.fields.get(position).map_or("", |range| &self.source[range.clone()])
    }

    pub fn line(&self) -> usize {
        self.block_start.after(&self.block[..self.range.start]).line
    }

    /// Returns the row as it is written in the file.
    pub fn text(&self) -> &[u8] {
        &self.block[self.range.clone()]
    }
}

/// Returns whether a row has only spaces, or is the fence of a Markdown code block.
pub(super) fn is_blank(fields: &StringRecord) -> bool {
    matches!(fields.as_slice().trim(), "" | "```")
}

impl RowFormat {
    /// Calls `visit` with each row of a block that begins at `start`.
    #[inline]
    pub(super) fn for_each_row(
        &self,
        block: &[u8],
        start: Position,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let block: Cow<[u8]> = quotes::without_padding(block, &self.dialect);
        // Invalid UTF-8 skips the fast path, and the slow path reports its line.
        let source = str::from_utf8(&block).unwrap_or_default();
        let n_split = plain::split_rows(source.as_bytes(), &self.dialect, self.width, |range, fields| {
            visit(&Row { source, fields, block: &block, block_start: start, range })
        })?;
        match n_split == block.len() {
            true => Ok(()),
            false => self.for_each_irregular_row(&block[n_split..], start.after(&block[..n_split]), &mut visit),
        }
    }

    /// The slow path, which uses the `csv` crate.
    fn for_each_irregular_row(
        &self,
        block: &[u8],
        start: Position,
        visit: &mut dyn FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let (mut reader, mut record, mut fields) = (self.dialect.reader(block), StringRecord::new(), Vec::new());
        while reader.read_record(&mut record).map_err(|cause| read_error(cause, block, start))? {
            // The reader counts the line ends before a row as part of that row.
            let after_previous = record.position().map_or(0, |position| position.byte() as usize);
            let n_line_ends = block[after_previous..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let end = reader.position().byte() as usize;
            let range = end.min(after_previous + n_line_ends)..end;
            fields.clear();
            fields.extend((0..record.len()).filter_map(|position| record.range(position)));
            let row = Row { source: record.as_slice(), fields: &fields, block, block_start: start, range };
            if fields.len() != self.width {
                if is_blank(&record) && fields.len() < self.width {
                    continue;
                }
                self.check_width(&row)?;
            }
            visit(&row)?;
        }
        Ok(())
    }

    /// Checks a row whose number of fields differs from the header's. Extra fields are allowed if they are empty.
    fn check_width(&self, row: &Row) -> Result<()> {
        let n_fields = row.fields.len();
        let remedy = if n_fields == self.width + 1 && row.text().starts_with(br#""1""#) {
            "R's write.table gives the column of row names no header. Write the file with write.csv".into()
        } else if row.fields().skip(self.width).any(|field| !field.trim().is_empty()) {
            let options = example_statement("delimiter ';', skip_rows 2");
            format!(
                "Quote the values that hold the delimiter, or give the delimiter and the lines above the header: {options}. \
                 skip_footer leaves out lines at the end"
            )
        } else if n_fields < self.min_width && !self.allows_short_rows {
            let options = example_statement("skip_footer 1");
            format!(
                "To leave out lines at the end, count them: {options}. truncated_rows true fills short rows with NULL"
            )
        } else {
            return Ok(());
        };
        let (line, text) = (row.line(), excerpt(String::from_utf8_lossy(row.text()).trim_end()));
        Err(error!("line {line} has {n_fields} fields, but the header has {}: {text}\n{remedy}", self.width))
    }
}

fn read_error(cause: csv::Error, block: &[u8], start: Position) -> crate::Error {
    match (cause.kind(), str::from_utf8(block)) {
        (ErrorKind::Utf8 { .. }, Err(invalid)) => encoding_error("UTF-8", start.after(&block[..invalid.valid_up_to()])),
        _ => cause.into(),
    }
}

pub(super) fn encoding_error(encoding: &str, position: Position) -> crate::Error {
    let remedy = example_statement("encoding 'windows-1252'");
    error!("line {} is invalid {encoding}. Name the file's encoding: {remedy}", position.line)
}
