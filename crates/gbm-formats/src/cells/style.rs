//! Chooses a column's style: whether `1.234` has decimals, and whether `01/02/2024` is in January.
//!
//! The column's own values decide if they can. Otherwise the same column in the other files decides, and then the other
//! columns. If none of those decides, the column is reported as ambiguous, unless the delimiter implies a decimal mark.

use serde::{Deserialize, Serialize};

use super::class::{flag, reading};
use super::dates::DateOrder;
use super::number::DecimalMark;
use super::stats::CellStats;
use crate::error::example_statement;

/// The decimal mark and the date order of one column in one file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Style {
    pub(super) mark: DecimalMark,
    pub(super) order: DateOrder,
}

/// The decimal marks and date orders that some columns are known to use, as bits of [`reading`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence(u8);

impl Evidence {
    /// Adds what a column proves: its decimal mark if only one mark fits, and its date order if only one order fits.
    pub fn add(&mut self, column: &CellStats) {
        for pair in [reading::NUMBER, reading::DATE] {
            if column.fits(pair) && column.readings & pair != pair && !column.has(flag::CODE) {
                self.0 |= column.readings & pair;
            }
        }
    }
}

/// The evidence for one column's style, from all the files that have the same delimiter.
#[derive(Clone, Copy)]
pub(crate) struct StyleEvidence {
    pub same_column: Evidence,
    /// This is used only if `same_column` shows nothing.
    pub all_columns: Evidence,
}

/// The reason that a column's values can be read in two ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ambiguity {
    /// `5.177` in a file that may use decimal commas. Reading the column is an error, because as text it would be cast
    /// to about five.
    Points,
    /// `1,234`, where the comma may mark decimals or thousands, or separate a list. The column is read as text.
    Commas,
    /// `01/02/2024`, where the day or the month may come first. The column is read as text.
    DateOrder,
}

impl Ambiguity {
    /// Returns what is unclear about the column, and the option that settles it.
    pub fn describe(self) -> String {
        let (cause, option) = match self {
            Self::Points => ("the point in its numbers may mark thousands or decimals", "decimal_mark ','"),
            Self::Commas => {
                ("the comma in its values may mark decimals or thousands, or make a list", "decimal_mark ','")
            }
            Self::DateOrder => ("its dates may have the day or the month first", "date_format '%d/%m/%Y'"),
        };
        format!("{cause}. Say which, as in {}", example_statement(option))
    }
}

/// Returns the style of one file's column, and the ambiguity if there is one. Also narrows the readings of `column` to
/// that style.
///
/// `given_mark` is the option `decimal_mark`.
pub(crate) fn choose_style(
    column: &mut CellStats,
    delimiter: u8,
    given_mark: Option<DecimalMark>,
    evidence: StyleEvidence,
) -> (Style, Option<Ambiguity>) {
    // Chooses between a pair of readings. If both fit the column, the closest evidence decides. Returns `None` if there
    // is no evidence, or if that evidence shows both.
    let choose = |pair: u8| {
        let fitting = column.readings & pair;
        if fitting != pair {
            return Some(fitting);
        }
        let proven = [evidence.same_column, evidence.all_columns].map(|evidence| evidence.0 & pair);
        proven.into_iter().find(|&readings| readings != 0).filter(|&readings| readings != pair)
    };
    let mark = match (given_mark, choose(reading::NUMBER)) {
        (Some(mark), _) => Ok(mark),
        _ if !column.fits(reading::NUMBER) || column.has(flag::CODE) => Ok(DecimalMark::Point),
        _ if !column.has(flag::POINT | flag::COMMA) => Ok(DecimalMark::Point),
        (_, reading) => choose_mark(column, delimiter, reading),
    };
    let order = match choose(reading::DATE) {
        Some(reading::MONTH_FIRST_DATE) => Ok(DateOrder::MonthFirst),
        None if column.fits(reading::DATE) && column.has(flag::SWAPPABLE_DATE) => Err(Ambiguity::DateOrder),
        _ => Ok(DateOrder::DayFirst),
    };
    let style = Style { mark: mark.unwrap_or_default(), order: order.unwrap_or_default() };
    let ambiguity = mark.and(order).err();
    narrow(column, style);
    if matches!(ambiguity, Some(Ambiguity::Commas | Ambiguity::DateOrder)) {
        column.keep_as_text();
    }
    (style, ambiguity)
}

/// Chooses the decimal mark of a column whose numbers contain points or commas. `reading` is the one that the values or
/// the evidence show, if any.
fn choose_mark(column: &CellStats, delimiter: u8, reading: Option<u8>) -> Result<DecimalMark, Ambiguity> {
    let has_commas = column.has(flag::COMMA);
    match (reading, delimiter) {
        (Some(reading::POINT_NUMBER), _) => Ok(DecimalMark::Point),
        // In a comma-separated file, "1,3" is as often a list of answers as a number. "1.234,5" is always a number.
        (Some(_), b',') if has_commas && column.has(flag::POINT) => Ok(DecimalMark::Comma),
        (_, b',') if has_commas => Err(Ambiguity::Commas),
        (_, b',') if column.fits(reading::POINT_NUMBER) => Ok(DecimalMark::Point),
        (_, b',') => Err(Ambiguity::Commas),
        (Some(_), _) => Ok(DecimalMark::Comma),
        // Files are usually separated by semicolons because their country's decimal mark is the comma.
        (None, b';') if column.has(flag::POINT) => Err(Ambiguity::Points),
        (None, b';') => Ok(DecimalMark::Comma),
        (None, _) if has_commas => Err(Ambiguity::Commas),
        (None, _) => Ok(DecimalMark::Point),
    }
}

/// Sets both readings of each pair if the style's reading fits, and clears both otherwise.
///
/// After this, the summaries of files with different styles can be merged.
fn narrow(column: &mut CellStats, style: Style) {
    let (number, float) = match style.mark {
        DecimalMark::Point => (reading::POINT_NUMBER, flag::FLOAT_IF_POINT),
        DecimalMark::Comma => (reading::COMMA_NUMBER, flag::FLOAT_IF_COMMA),
    };
    let date = if style.order == DateOrder::DayFirst { reading::DAY_FIRST_DATE } else { reading::MONTH_FIRST_DATE };
    for (pair, chosen) in [(reading::NUMBER, number), (reading::DATE, date)] {
        column.readings = if column.readings & chosen == 0 { column.readings & !pair } else { column.readings | pair };
    }
    column.flags &= !flag::FLOAT | float;
}
