//! Finds the footer below a CSV file's rows: the lines that `skip_footer` leaves out, or a row of totals.

use csv::StringRecord;

use super::dialect::Dialect;
use crate::Result;
use crate::error::error;

const TOTAL_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "total général"];

/// Splits `tail` at the start of its last line that is not blank.
fn split_last_line<'a>(tail: &'a [u8], dialect: &Dialect) -> (&'a [u8], &'a [u8]) {
    let is_filler = |byte: u8| byte.is_ascii_whitespace() || byte == dialect.delimiter || dialect.is_line_end(byte);
    let last_filled = tail.iter().rposition(|&byte| !is_filler(byte)).unwrap_or(0);
    let previous_line_end = tail[..last_filled].iter().rposition(|&byte| dialect.is_line_end(byte));
    tail.split_at(previous_line_end.map_or(0, |end| end + 1))
}

/// Returns `tail` without its last `n_lines`. Blank lines do not count.
pub(super) fn without_last_lines<'a>(mut tail: &'a [u8], n_lines: usize, dialect: &Dialect) -> Result<&'a [u8]> {
    for _ in 0..n_lines {
        if tail.is_empty() {
            return Err(error!("skip_footer {n_lines} goes past the file's rows, or past its last 64 KiB"));
        }
        tail = split_last_line(tail, dialect).0;
    }
    Ok(tail)
}

/// Returns the offset and the fields of the last line, if it begins with a word such as `Total`.
pub(super) fn find_total_row(tail: &[u8], dialect: &Dialect) -> Option<(usize, StringRecord)> {
    let (rows, last_line) = split_last_line(tail, dialect);
    let fields = dialect.reader(last_line).into_records().next()?.ok()?;
    let label = fields.iter().map(str::trim).find(|field| !field.is_empty())?.trim_end_matches(':').to_lowercase();
    TOTAL_LABELS.contains(&label.as_str()).then_some((rows.len(), fields))
}

/// The sum of a column's numbers.
#[derive(Clone, Default)]
pub(super) struct Sums {
    /// One sum for each decimal mark, because the column's mark has not been chosen yet.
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

    /// Returns whether a cell equals the sum with either decimal mark, apart from rounding. `totals` has the cell's
    /// value with each mark.
    pub fn add_up_to(&self, totals: [Option<f64>; 2]) -> bool {
        const RELATIVE_TOLERANCE: f64 = 1e-4;
        let is_close = |(&sum, total): (&f64, Option<f64>)| {
            total.is_some_and(|total| (total - sum).abs() < RELATIVE_TOLERANCE * sum.abs())
        };
        self.n_numbers > 1 && self.sums.iter().zip(totals).any(is_close)
    }
}
