//! What may stand below a CSV file's rows: lines that the user leaves out, and a row of totals.

use csv::StringRecord;

use super::dialect::Dialect;
use crate::Result;
use crate::error::error;

const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "total général"];

/// Returns `tail` without its last line that is not blank, and that line.
fn split_last_line<'a>(tail: &'a [u8], dialect: &Dialect) -> (&'a [u8], &'a [u8]) {
    let is_filler = |byte: u8| byte.is_ascii_whitespace() || byte == dialect.delimiter || dialect.is_line_end(byte);
    let last_filled = tail.iter().rposition(|&byte| !is_filler(byte)).unwrap_or(0);
    tail.split_at(tail[..last_filled].iter().rposition(|&byte| dialect.is_line_end(byte)).map_or(0, |end| end + 1))
}

/// Returns the end of a file without its last `n_lines`. Blank lines do not count.
pub(super) fn without_lines<'a>(mut tail: &'a [u8], n_lines: usize, dialect: &Dialect) -> Result<&'a [u8]> {
    for _ in 0..n_lines {
        if tail.is_empty() {
            return Err(error!("skip_footer {n_lines} goes past the file's rows, or past its last 64 KiB"));
        }
        tail = split_last_line(tail, dialect).0;
    }
    Ok(tail)
}

/// Returns the offset and the fields of the last line, if it begins with a word such as `Total`.
pub(super) fn labelled_as_total(tail: &[u8], dialect: &Dialect) -> Option<(usize, StringRecord)> {
    let (rows, last_line) = split_last_line(tail, dialect);
    let fields = dialect.reader(last_line).into_records().next()?.ok()?;
    let label = fields.iter().map(str::trim).find(|field| !field.is_empty())?.trim_end_matches(':').to_lowercase();
    TOTAL_LABELS.contains(&label.as_str()).then_some((rows.len(), fields))
}

/// The sums of a column's numbers under each decimal mark, since the mark is not settled yet.
#[derive(Clone, Default)]
pub(super) struct Sums {
    sums: [f64; 2],
    n_numbers: usize,
}

impl Sums {
    pub fn add(&mut self, values: [Option<f64>; 2]) {
        for (sum, value) in self.sums.iter_mut().zip(values) {
            *sum += value.unwrap_or(0.0);
        }
        self.n_numbers += usize::from(values != [None; 2]);
    }

    /// Whether a cell with these values is the sum, but for rounding.
    pub fn add_up_to(&self, totals: [Option<f64>; 2]) -> bool {
        let is_close =
            |(&sum, total): (&f64, Option<f64>)| total.is_some_and(|total| (total - sum).abs() < 1e-4 * sum.abs());
        self.n_numbers > 1 && self.sums.iter().zip(totals).any(is_close)
    }
}
