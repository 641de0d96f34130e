//! Settles how a file writes a column: whether `1.234` has decimals, and whether `01/02/2024` is in January.
//!
//! The column's own values decide if they can. Otherwise the same column of the other files does, and then the other
//! columns. What none of them settles is never guessed.

use serde::{Deserialize, Serialize};

use super::look::{feature, reading};
use super::moment::DateOrder;
use super::number::DecimalMark;
use super::stats::CellStats;
use crate::error::with_option;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Style {
    pub(super) mark: DecimalMark,
    pub(super) order: DateOrder,
}

/// The decimal marks and date orders that some columns are known to use, as bits of [`reading`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence(u8);

impl Evidence {
    /// Adds a column, if only one reading of a pair fits it.
    pub fn add(&mut self, column: &CellStats) {
        for pair in [reading::NUMBER, reading::DATE] {
            if column.fits(pair) && column.readings & pair != pair && !column.has(feature::CODE) {
                self.0 |= column.readings & pair;
            }
        }
    }
}

/// Why a column's values could be read in two ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    /// `5.177` in a file that may well use decimal commas. As text it would cast to five, so the column is refused.
    Points,
    Commas,
    DateOrder,
}

impl Doubt {
    /// Returns what is unclear about the column, and the option that settles it.
    pub fn describe(self) -> String {
        let (cause, option) = match self {
            Self::Points => ("the point in its numbers may mark thousands or decimals", "decimal_mark ','"),
            Self::Commas => {
                ("the comma in its values may mark decimals or thousands, or make a list", "decimal_mark ','")
            }
            Self::DateOrder => ("its dates may have the day or the month first", "date_format '%d/%m/%Y'"),
        };
        format!("{cause}. Say which, as in {}", with_option(option))
    }
}

/// Returns the style of one file's column, and narrows `column` to the readings of that style.
///
/// `evidence` is that of the same column in the files with this `delimiter`, and then that of all their columns.
pub(crate) fn choose_style(
    column: &mut CellStats,
    delimiter: u8,
    given_mark: Option<DecimalMark>,
    evidence: [Evidence; 2],
) -> (Style, Option<Doubt>) {
    // Returns the one reading of a pair that fits the column, or else the one that the nearest evidence shows.
    let settle = |pair: u8| {
        let fitting = column.readings & pair;
        let shown = evidence.iter().map(|evidence| evidence.0 & pair).find(|&shown| shown != 0);
        Some(fitting).filter(|&fitting| fitting != pair).or(shown).filter(|&chosen| chosen != pair)
    };
    let mark = match (given_mark, settle(reading::NUMBER)) {
        (Some(mark), _) => Ok(mark),
        _ if !column.fits(reading::NUMBER) || column.has(feature::CODE) => Ok(DecimalMark::Point),
        _ if !column.has(feature::POINT | feature::COMMA) => Ok(DecimalMark::Point),
        (_, settled) => choose_mark(column, delimiter, settled),
    };
    let order = match settle(reading::DATE) {
        Some(reading::MONTH_FIRST_DATE) => Ok(DateOrder::MonthFirst),
        None if column.fits(reading::DATE) && column.has(feature::SWAPPABLE_DATE) => Err(Doubt::DateOrder),
        _ => Ok(DateOrder::DayFirst),
    };
    let (style, doubt) =
        (Style { mark: mark.unwrap_or_default(), order: order.unwrap_or_default() }, mark.and(order).err());
    narrow(column, style);
    if matches!(doubt, Some(Doubt::Commas | Doubt::DateOrder)) {
        column.keep_as_text();
    }
    (style, doubt)
}

fn choose_mark(column: &CellStats, delimiter: u8, settled: Option<u8>) -> Result<DecimalMark, Doubt> {
    let has_commas = column.has(feature::COMMA);
    match (settled, delimiter) {
        (Some(reading::POINT_NUMBER), _) => Ok(DecimalMark::Point),
        // Between commas, "1,3" is as often a list of answers as a number. "1.234,5" is not.
        (Some(_), b',') if has_commas && column.has(feature::POINT) => Ok(DecimalMark::Comma),
        (_, b',') if has_commas => Err(Doubt::Commas),
        (_, b',') if column.fits(reading::POINT_NUMBER) => Ok(DecimalMark::Point),
        (_, b',') => Err(Doubt::Commas),
        (Some(_), _) => Ok(DecimalMark::Comma),
        // Files have semicolons because their country's decimal mark is the comma.
        (None, b';') if column.has(feature::POINT) => Err(Doubt::Points),
        (None, b';') => Ok(DecimalMark::Comma),
        (None, _) if has_commas => Err(Doubt::Commas),
        (None, _) => Ok(DecimalMark::Point),
    }
}

/// Makes each pair of readings say whether the style's own one fits, so that files of different styles can merge.
fn narrow(column: &mut CellStats, style: Style) {
    let (number, float) = match style.mark {
        DecimalMark::Point => (reading::POINT_NUMBER, feature::FLOAT_IF_POINT),
        DecimalMark::Comma => (reading::COMMA_NUMBER, feature::FLOAT_IF_COMMA),
    };
    let date = if style.order == DateOrder::DayFirst { reading::DAY_FIRST_DATE } else { reading::MONTH_FIRST_DATE };
    for (pair, chosen) in [(reading::NUMBER, number), (reading::DATE, date)] {
        column.readings = if column.readings & chosen == 0 { column.readings & !pair } else { column.readings | pair };
    }
    column.features &= !feature::FLOAT | float;
}
