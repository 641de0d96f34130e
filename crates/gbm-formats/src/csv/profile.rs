//! Reads a whole CSV file once, to check its rows and to summarise each column.

use std::ops::ControlFlow;

use csv::StringRecord;

use super::dialect::Sample;
use super::footer::{self, Sums};
use super::read::CsvLayout;
use super::rows::{RowFormat, encoding_error};
use super::{header, quotes};
use crate::blocks::{Block, MappedBlocks, Position, map_blocks, read_blocks};
use crate::cells::{CellParser, CellStats, parse_with_each_mark};
use crate::source::{Source, Text};
use crate::{ReadOptions, Result};

pub(crate) struct CsvProfile {
    pub layout: CsvLayout,
    /// The name of each column, and the summary of its cells.
    pub columns: Vec<(String, CellStats)>,
    pub n_rows: usize,
    /// The line on which the rows begin.
    pub first_line: usize,
    pub warnings: Vec<String>,
}

/// A summary of some rows.
struct Summary {
    columns: Vec<CellStats>,
    n_rows: usize,
}

impl Summary {
    fn merge(&mut self, later: &Self) {
        self.columns.iter_mut().zip(&later.columns).for_each(|(column, later)| column.merge(later));
        self.n_rows += later.n_rows;
    }
}

/// Returns the profile of a CSV file, or `None` if the file has no rows and no header.
pub(crate) fn profile(
    source: &dyn Source,
    default_delimiter: u8,
    options: &ReadOptions,
    n_threads: usize,
) -> Result<Option<CsvProfile>> {
    let sample = Sample::read(source, options)?;
    let Some(header) = header::find(&sample, default_delimiter, options)? else { return Ok(None) };
    let mut warnings = header.warnings;
    if let Some(name) = sample.encoding.as_ref().filter(|_| sample.is_encoding_guessed) {
        warnings.push(format!("it is not UTF-8, and was read as {name}. The option encoding names another"));
    }
    let format = RowFormat {
        dialect: header.dialect,
        width: header.names.len(),
        min_width: header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
        allows_short_rows: options.truncated_rows,
    };
    // A file that fits in the sample is not opened again, which on S3 would take another request.
    let is_in_memory = sample.is_whole_file && sample.encoding.is_none();
    let text = Text::new(if is_in_memory { &sample.text } else { source }, sample.encoding.as_deref());
    let profiler = Profiler { text, format: &format, parser: options.cell_parser()?, options };

    let whole_rows = |text: &[u8], start| quotes::whole_rows(text, start, &format.dialect);
    let MappedBlocks { blocks, tail, tail_start } =
        map_blocks(text, header.end, n_threads, whole_rows, |block, start| profiler.summarise(block, start))?;
    let (mut blocks, summaries): (Vec<Block>, Vec<Summary>) = blocks.into_iter().unzip();

    let mut tail = footer::without_last_lines(&tail, options.skip_footer.unwrap_or(0), &format.dialect)?;
    quotes::check_last_rows(tail, tail_start, &format.dialect)?;
    if let Some((offset, totals)) = footer::find_total_row(tail, &format.dialect)
        && options.skip_footer.is_none()
        && profiler.adds_up(&[&blocks[..], &[Block::from_text(tail_start, &tail[..offset])]].concat(), &totals)?
    {
        tail = &tail[..offset];
        warnings.push(
            "its last row is the total of the others, and was left out. The option skip_footer 0 keeps it".into(),
        );
    }
    blocks.push(Block::from_text(tail_start, tail));

    let mut total = profiler.summarise(&[], tail_start)?;
    for summary in summaries.iter().chain([&profiler.summarise(tail, tail_start)?]) {
        total.merge(summary);
    }
    Ok(Some(CsvProfile {
        layout: CsvLayout { encoding: sample.encoding, format, blocks },
        columns: header.names.into_iter().zip(total.columns).collect(),
        n_rows: total.n_rows,
        first_line: header.end.line,
        warnings,
    }))
}

struct Profiler<'a> {
    text: Text<'a>,
    format: &'a RowFormat,
    parser: CellParser,
    options: &'a ReadOptions,
}

impl Profiler<'_> {
    fn summarise(&self, block: &[u8], start: Position) -> Result<Summary> {
        // The decoder writes U+FFFD in place of bytes that are invalid in the encoding.
        if let Some(encoding) = self.text.encoding
            && let Some(offset) = memchr::memmem::find(block, "\u{fffd}".as_bytes())
        {
            return Err(encoding_error(encoding.name(), start.after(&block[..offset])));
        }
        let RowFormat { dialect, width, .. } = self.format;
        let may_swallow_rows = dialect.has_quote(block) && !self.options.newlines_in_values;
        let mut summary = Summary { columns: vec![CellStats::default(); *width], n_rows: 0 };
        self.format.for_each_row(block, start, |row| {
            if may_swallow_rows && memchr::memchr2(b'\n', b'\r', row.text().trim_ascii_end()).is_some() {
                quotes::check_swallowed_rows(row.text(), || row.line(), *width, dialect)?;
            }
            for (column, cell) in summary.columns.iter_mut().zip(row.fields()) {
                column.add(cell, |cell| self.parser.classify(cell));
            }
            summary.n_rows += 1;
            Ok(())
        })?;
        Ok(summary)
    }

    /// Returns whether some cell of `totals` is the sum of its column. The label alone proves nothing, because Total is
    /// also the name of a company.
    fn adds_up(&self, blocks: &[Block], totals: &StringRecord) -> Result<bool> {
        let mut columns = vec![Sums::default(); totals.len()];
        read_blocks(self.text, blocks, 0..u64::MAX, |block, start| {
            self.format.for_each_row(block, start, |row| {
                columns.iter_mut().zip(row.fields()).for_each(|(sums, cell)| sums.add(parse_with_each_mark(cell)));
                Ok(())
            })?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(columns.iter().zip(totals).any(|(sums, total)| sums.add_up_to(parse_with_each_mark(total))))
    }
}
