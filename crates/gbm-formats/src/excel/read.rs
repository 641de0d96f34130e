//! Reads a worksheet with `calamine`, and converts it to CSV text. The CSV reader then finds titles, totals and words
//! for NULL as it would in any file.

use std::io::Cursor;

use calamine::{Data, ExcelDateTime, Range, Reader, SheetVisible, Sheets, open_workbook_auto_from_rs};
use chrono::NaiveTime;

use crate::Result;
use crate::error::error;
use crate::source::Source;

pub(crate) struct Sheet {
    pub csv: Vec<u8>,
    /// For each column, the last line of `csv` on which it has a cell that Excel does not store as text.
    pub last_typed_lines: Vec<usize>,
    /// The number of empty rows above the first line of `csv`.
    pub n_rows_above: usize,
    pub warning: Option<String>,
}

impl Sheet {
    /// Reads the sheet called `name`, or if that is `None`, the first visible sheet that is not empty.
    pub fn read(source: &dyn Source, name: Option<&str>) -> Result<Self> {
        let mut bytes = Vec::new();
        source.open(0)?.read_to_end(&mut bytes)?;
        let mut workbook = open_workbook_auto_from_rs(Cursor::new(&bytes[..]))
            .map_err(|_| error!("it is no Excel workbook, or it is damaged or has a password"))?;
        let sheets = workbook.sheets_metadata().to_vec();
        let visible: Vec<&str> = sheets
            .iter()
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.as_str())
            .collect();
        if let Some(name) = name {
            let Some(sheet) = sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase()) else {
                return Err(error!("it has no sheet '{name}'. Its sheets are: {}", visible.join(", ")));
            };
            return Self::from_cells(&saved_values(&mut workbook, &sheet.name)?, None);
        }
        for (position, name) in visible.iter().enumerate() {
            let (cells, later_sheets) = (saved_values(&mut workbook, name)?, visible[position + 1..].join(", "));
            if !cells.is_empty() {
                let remedy = "CREATE EXTERNAL TABLE t STORED AS XLSX LOCATION '...' OPTIONS (sheet '...')";
                let warning =
                    format!("its sheet {name} was read. It also has: {later_sheets}. To read one of those: {remedy}");
                return Self::from_cells(&cells, Some(warning).filter(|_| !later_sheets.is_empty()));
            }
        }
        Self::from_cells(&Range::empty(), None)
    }

    fn from_cells(cells: &Range<Data>, warning: Option<String>) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let (mut last_typed_lines, mut line) = (vec![0; cells.width()], 1);
        for row in cells.rows() {
            let texts: Vec<String> = row.iter().map(cell_text).collect();
            for (last_typed_line, cell) in last_typed_lines.iter_mut().zip(row) {
                if !matches!(cell, Data::String(_) | Data::Empty | Data::Error(_)) {
                    *last_typed_line = line;
                }
            }
            line += 1 + texts.iter().map(|text| text.matches('\n').count()).sum::<usize>();
            writer.write_record(&texts)?;
        }
        let csv = writer.into_inner().map_err(|error| error.into_error())?;
        Ok(Self { csv, last_typed_lines, n_rows_above: cells.start().map_or(0, |(row, _)| row as usize), warning })
    }
}

/// Returns a sheet's cells, and fails if it finds a formula without a saved result.
///
/// Libraries that write workbooks save formulas without their results, and those cells would be read as NULL.
fn saved_values(workbook: &mut Sheets<Cursor<&[u8]>>, sheet: &str) -> Result<Range<Data>> {
    let cells = workbook.worksheet_range(sheet)?;
    // Reading the formulas takes a second pass, so it is done only if some column is empty below its name.
    let has_only_a_name = |column: usize| cells.rows().filter(|row| row[column] != Data::Empty).count() == 1;
    if (0..cells.width()).any(has_only_a_name) {
        let formulas = workbook.worksheet_formula(sheet)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            if cells.get_value((top + row as u32, left + column as u32)).is_none_or(|cell| *cell == Data::Empty) {
                return Err(error!(
                    "its formula ={formula} has no saved result. Open the workbook in Excel, and save it"
                ));
            }
        }
    }
    Ok(cells)
}

fn cell_text(cell: &Data) -> String {
    // Excel keeps only 15 digits, so a larger number is written with an exponent. As plain digits it could be taken for
    // a code, and read as text.
    const MAX_WHOLE_NUMBER: f64 = 1e15;
    match cell {
        Data::DateTime(time) => time_text(time).unwrap_or_else(|| time.as_f64().to_string()),
        Data::Float(number) if number.abs() >= MAX_WHOLE_NUMBER => format!("{number:e}"),
        other => other.to_string(),
    }
}

/// Formats a date, a timestamp or a time of day in ISO 8601. Other durations become hours, minutes and seconds.
fn time_text(time: &ExcelDateTime) -> Option<String> {
    if (0.0..1.0).contains(&time.as_f64()) {
        return Some((NaiveTime::MIN + time.as_duration()?).to_string());
    }
    if time.is_duration() {
        let (sign, seconds) = (if time.as_f64() < 0.0 { "-" } else { "" }, time.as_duration()?.num_seconds().abs());
        return Some(format!("{sign}{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60));
    }
    let time = time.as_datetime()?;
    Some(if time.time() == NaiveTime::MIN { time.date().to_string() } else { time.to_string() })
}
