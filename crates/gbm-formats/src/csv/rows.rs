//! Walks the rows of a block, and checks that each has as many fields as the header.

use std::borrow::Cow;

use csv::{ErrorKind, StringRecord};
use serde::{Deserialize, Serialize};

use super::dialect::Dialect;
use super::quotes;
use crate::Result;
use crate::blocks::Position;
use crate::error::{error, excerpt, with_option};

/// How a file's rows are split into fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowFormat {
    pub dialect: Dialect,
    /// The number of fields in the header.
    pub width: usize,
    /// The number of those up to the last one that has a name. A row may leave out the others.
    pub min_width: usize,
    pub allows_short_rows: bool,
}

pub(super) struct Row<'a> {
    pub fields: &'a StringRecord,
    block: &'a [u8],
    block_start: Position,
    /// The offset in `block` of the row's end.
    end: usize,
}

impl Row<'_> {
    /// Returns the row's offset in its block. The reader counts the line ends before a row as part of it.
    fn offset(&self) -> usize {
        let after_previous = self.fields.position().map_or(0, |position| position.byte() as usize);
        after_previous + self.block[after_previous..].iter().take_while(|byte| b"\r\n".contains(byte)).count()
    }

    pub fn line(&self) -> usize {
        self.block_start.after(&self.block[..self.offset()]).line
    }

    /// Returns the row as it stands in the file.
    pub fn text(&self) -> &[u8] {
        &self.block[self.offset().min(self.end)..self.end]
    }
}

/// Whether a row has nothing but spaces, or is the fence of a Markdown code block.
pub(super) fn is_blank(fields: &StringRecord) -> bool {
    matches!(fields.as_slice().trim(), "" | "```")
}

impl RowFormat {
    /// Gives `visit` each row of a block that begins at `start`.
    #[inline]
    pub(super) fn for_each_row(
        &self,
        block: &[u8],
        start: Position,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let block: Cow<[u8]> = quotes::without_padding(block, &self.dialect);
        let (mut reader, mut fields) = (self.dialect.reader(&block), StringRecord::new());
        while reader.read_record(&mut fields).map_err(|cause| unreadable(cause, &block, start))? {
            let row =
                Row { fields: &fields, block: &block, block_start: start, end: reader.position().byte() as usize };
            if fields.len() != self.width {
                if is_blank(&fields) && fields.len() < self.width {
                    continue;
                }
                self.check_width(&row)?;
            }
            visit(&row)?;
        }
        Ok(())
    }

    fn check_width(&self, row: &Row) -> Result<()> {
        let n_fields = row.fields.len();
        let remedy = if n_fields == self.width + 1 && row.text().starts_with(br#""1""#) {
            "R's write.table gives the column of row names no header. Write the file with write.csv".into()
        } else if row.fields.iter().skip(self.width).any(|field| !field.trim().is_empty()) {
            let options = with_option("delimiter ';', skip_rows 2");
            format!(
                "Quote the values that hold the delimiter, or give the delimiter and the lines above the header: {options}"
            )
        } else if n_fields < self.min_width && !self.allows_short_rows {
            let options = with_option("skip_footer 1");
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

fn unreadable(cause: csv::Error, block: &[u8], start: Position) -> crate::Error {
    match (cause.kind(), str::from_utf8(block)) {
        (ErrorKind::Utf8 { .. }, Err(invalid)) => {
            not_in_encoding("UTF-8", start.after(&block[..invalid.valid_up_to()]))
        }
        _ => cause.into(),
    }
}

pub(super) fn not_in_encoding(encoding: &str, position: Position) -> crate::Error {
    let remedy = with_option("encoding 'windows-1252'");
    error!("line {} is invalid {encoding}. Name the file's encoding: {remedy}", position.line)
}
