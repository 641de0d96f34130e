//! Writes batches as one worksheet. Text is stored as text, so Excel never runs it as a formula.
//!
//! A value that Excel would change is also stored as text: a number with more than 15 digits, NaN, or a date before
//! March 1900.

use std::io::{Seek, Write};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Time64MicrosecondType, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Schema, TimeUnit};
use rust_xlsxwriter::{Format, Workbook, Worksheet};

use crate::Result;
use crate::error::error;

const MAX_ROWS: usize = 1_048_575;
const MAX_COLUMNS: usize = 16_384;
const MAX_DIGITS: usize = 15;
const MICROSECONDS_IN_A_DAY: f64 = 86_400e6;
/// Excel's day number for 1 January 1970.
const UNIX_EPOCH_DAY: f64 = 25_569.0;
/// The day numbers that Excel shows correctly: from 1 March 1900 to the end of 9999.
const VALID_DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;

/// Writes one `.xlsx` file. The rows are kept in a temporary file until [`Self::finish`].
pub struct ExcelWriter {
    workbook: Workbook,
    n_rows: usize,
    time_zone: Option<String>,
}

impl ExcelWriter {
    /// Starts a sheet whose first row has the column names.
    ///
    /// Excel has no time zones, so a timestamp with a zone is written as the local time in `time_zone`, or if that is
    /// `None`, in its column's zone.
    pub fn new(schema: &Schema, time_zone: Option<String>) -> Result<Self> {
        if schema.fields().len() > MAX_COLUMNS {
            return Err(error!("an Excel sheet holds at most {MAX_COLUMNS} columns. Copy to a .parquet or .csv file"));
        }
        let mut workbook = Workbook::new();
        let (sheet, bold) = (workbook.add_worksheet_with_constant_memory()?, Format::new().set_bold());
        for (column, field) in (0..).zip(schema.fields()) {
            // Excel shows a date that does not fit its column as ####.
            let min_width = if matches!(field.data_type(), DataType::Timestamp(..)) { 20 } else { 12 };
            sheet.set_column_width(column, (field.name().chars().count() + 2).clamp(min_width, 40) as f64)?;
            sheet.write_string_with_format(0, column, field.name(), &bold)?;
        }
        sheet.set_freeze_panes(1, 0)?;
        Ok(Self { workbook, n_rows: 0, time_zone })
    }

    /// Adds rows. Their columns must not be nested or binary.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.n_rows + batch.num_rows() > MAX_ROWS {
            return Err(error!("an Excel sheet holds at most {MAX_ROWS} rows. Copy to a .parquet or .csv file"));
        }
        let columns = batch
            .columns()
            .iter()
            .map(|values| Column::convert(values, self.time_zone.as_deref()))
            .collect::<Result<Vec<_>>>()?;
        let sheet = self.workbook.worksheet_from_index(0)?;
        for row in 0..batch.num_rows() {
            self.n_rows += 1;
            for ((position, column), field) in (0..).zip(&columns).zip(batch.schema_ref().fields()) {
                let written = column.write(row, sheet, (self.n_rows as u32, position));
                written.map_err(|cause| error!("row {} of the column {}: {cause}", self.n_rows, field.name()))?;
            }
        }
        Ok(())
    }

    /// Writes the file.
    pub fn finish(mut self, file: impl Write + Seek + Send) -> Result<()> {
        Ok(self.workbook.save_to_writer(file)?)
    }
}

/// One column of a batch, converted to the values that Excel stores.
struct Column<'a> {
    values: &'a ArrayRef,
    texts: ArrayFormatter<'a>,
    /// The number to store for each row, or `None` to store that row as text. Empty for a column of text or booleans.
    numbers: Vec<Option<f64>>,
    /// How a date or a time is shown.
    format: Option<Format>,
}

impl<'a> Column<'a> {
    fn convert(values: &'a ArrayRef, time_zone: Option<&str>) -> Result<Self> {
        let texts = ArrayFormatter::try_new(values, &FormatOptions::new())?;
        let data_type = match values.data_type() {
            DataType::Dictionary(_, data_type) => data_type,
            data_type => data_type,
        };
        let (numbers, format) = match data_type {
            DataType::Date32 | DataType::Date64 => (day_numbers(values, None)?, Some("yyyy-mm-dd")),
            DataType::Timestamp(_, zone) => (
                day_numbers(values, zone.as_deref().map(|zone| time_zone.unwrap_or(zone)))?,
                Some("yyyy-mm-dd hh:mm:ss"),
            ),
            DataType::Time32(_) | DataType::Time64(_) => {
                let times = cast(values, &DataType::Time64(TimeUnit::Microsecond))?;
                let times = times.as_primitive::<Time64MicrosecondType>().iter();
                (times.map(|time| Some(time? as f64 / MICROSECONDS_IN_A_DAY)).collect(), Some("hh:mm:ss"))
            }
            DataType::Float64 => {
                let floats = cast(values, &DataType::Float64)?;
                let floats = floats.as_primitive::<Float64Type>().iter();
                (floats.map(|float| float.filter(|float| float.is_finite())).collect(), None)
            }
            _ if data_type.is_numeric() => {
                let number = |row| exact_number(&texts.value(row).to_string());
                ((0..values.len()).map(number).collect(), None)
            }
            _ => (Vec::new(), None),
        };
        Ok(Self { values, texts, numbers, format: format.map(|format| Format::new().set_num_format(format)) })
    }

    fn write(&self, row: usize, sheet: &mut Worksheet, (to_row, to_column): (u32, u16)) -> Result<()> {
        match (self.numbers.get(row).copied().flatten(), &self.format, self.values.as_boolean_opt()) {
            _ if self.values.is_null(row) => return Ok(()),
            (Some(number), Some(format), _) => sheet.write_number_with_format(to_row, to_column, number, format)?,
            (Some(number), None, _) => sheet.write_number(to_row, to_column, number)?,
            (None, _, Some(booleans)) => sheet.write_boolean(to_row, to_column, booleans.value(row))?,
            (None, _, None) => sheet.write_string(to_row, to_column, self.texts.value(row).try_to_string()?)?,
        };
        Ok(())
    }
}

/// Returns the number in `text`, if Excel keeps all of its digits.
fn exact_number(text: &str) -> Option<f64> {
    let without_zero_decimals = if text.contains('.') { text.trim_end_matches('0') } else { text };
    let n_digits = without_zero_decimals.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    text.parse().ok().filter(|number: &f64| number.is_finite() && n_digits <= MAX_DIGITS)
}

/// Converts dates or timestamps to Excel's day numbers, in the local time of `zone`.
fn day_numbers(values: &ArrayRef, zone: Option<&str>) -> Result<Vec<Option<f64>>> {
    let times = cast(values, &DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into)))?;
    let (times, zone) = (times.as_primitive::<TimestampMicrosecondType>(), zone.unwrap_or("+00:00").parse()?);
    let day = |row| {
        let local_time = times.value_as_datetime_with_tz(row, zone)?.naive_local().and_utc();
        Some(UNIX_EPOCH_DAY + local_time.timestamp_micros() as f64 / MICROSECONDS_IN_A_DAY)
            .filter(|day| VALID_DAYS.contains(day))
    };
    Ok((0..times.len()).map(day).collect())
}
