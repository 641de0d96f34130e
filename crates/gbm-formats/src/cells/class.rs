//! Describes the ways in which one cell can be read. A reading fits a column only if it fits every cell.

use chrono::{Datelike, Timelike};

use super::dates::{self, DateOrder, ParsedDate};
use super::number::{self, DecimalMark, PlainNumber};

/// The ways to read a cell, as bits.
pub(super) mod reading {
    /// A number whose decimal mark is a point.
    pub const POINT_NUMBER: u8 = 1;
    /// A number whose decimal mark is a comma.
    pub const COMMA_NUMBER: u8 = 1 << 1;
    pub const DAY_FIRST_DATE: u8 = 1 << 2;
    pub const MONTH_FIRST_DATE: u8 = 1 << 3;
    pub const BOOLEAN: u8 = 1 << 4;
    pub const TIME_OF_DAY: u8 = 1 << 5;
    /// A date in a format from the options. This takes precedence over a number, since `20240131` is both.
    pub const CUSTOM_DATE: u8 = 1 << 6;
    pub const NUMBER: u8 = POINT_NUMBER | COMMA_NUMBER;
    pub const DATE: u8 = DAY_FIRST_DATE | MONTH_FIRST_DATE;
    pub const ANY: u8 = u8::MAX;
}

/// The other properties of a cell that affect its column's type, as bits. A column has a flag if any of its cells does.
pub(super) mod flag {
    /// A value, as opposed to NULL or a word for NULL.
    pub const VALUE: u16 = 1;
    /// A word such as `NA`, which is NULL only in a column that is not text.
    pub const NULL_WORD: u16 = 1 << 1;
    /// A number that contains a point.
    pub const POINT: u16 = 1 << 2;
    /// A number that contains a comma.
    pub const COMMA: u16 = 1 << 3;
    /// A number that needs a float type if the decimal mark is a point.
    pub const FLOAT_IF_POINT: u16 = 1 << 4;
    /// A number that needs a float type if the decimal mark is a comma.
    pub const FLOAT_IF_COMMA: u16 = 1 << 5;
    /// A whole number that a float would round.
    pub const LONG_INTEGER: u16 = 1 << 6;
    /// Digits that a number would not preserve, as in a postcode: they have a leading zero, or exceed 64 bits.
    pub const CODE: u16 = 1 << 7;
    /// A value that is certainly a number. `(12)`, `12-` and `+12` count as numbers only in a column with such a value.
    pub const CLEAR_NUMBER: u16 = 1 << 8;
    /// A date that changes when its day and month are swapped.
    pub const SWAPPABLE_DATE: u16 = 1 << 9;
    /// A timestamp with a time zone.
    pub const ZONED_TIME: u16 = 1 << 10;
    /// A timestamp without a time zone.
    pub const LOCAL_TIME: u16 = 1 << 11;
    /// A timestamp that is more precise than a microsecond.
    pub const NANOSECONDS: u16 = 1 << 12;
    /// A year outside the range of a timestamp in nanoseconds.
    pub const DISTANT_YEAR: u16 = 1 << 13;
    pub const FLOAT: u16 = FLOAT_IF_POINT | FLOAT_IF_COMMA;
}

/// The readings that fit one cell, and the cell's flags. A cell that no reading fits is text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CellClass {
    /// Bits of [`reading`].
    pub(super) readings: u8,
    /// Bits of [`flag`].
    pub(super) flags: u16,
}

impl CellClass {
    pub const TEXT: Self = Self { readings: 0, flags: flag::VALUE };
    pub const BOOLEAN: Self = Self { readings: reading::BOOLEAN, flags: flag::VALUE };
    pub const NULL: Self = Self { readings: reading::ANY, flags: 0 };

    pub fn is_text(self) -> bool {
        self.readings == 0
    }

    /// Returns whether the cell is a number, a date, a time or a boolean.
    pub fn is_typed(self) -> bool {
        self.readings != 0 && self.flags & flag::VALUE != 0
    }

    /// Returns whether some type other than text fits both cells.
    pub fn shares_type_with(self, other: Self) -> bool {
        self.readings & other.readings != 0
    }

    /// Classifies a JSON number, whose point is always a decimal mark.
    pub fn of_json_number(text: &str) -> Self {
        let class = PlainNumber::parse(text).map_or(Self::TEXT, |plain| Self::of_plain_number(text, &plain));
        Self { readings: class.readings & reading::POINT_NUMBER, ..class }
    }

    /// Classifies a JSON string, which is text unless it is a date in ISO 8601.
    pub fn of_json_string(text: &str) -> Self {
        dates::parse_iso(text).map_or(Self::TEXT, |date| Self::of_date(date, reading::DATE))
    }

    #[inline]
    pub(super) fn of_plain_number(text: &str, plain: &PlainNumber) -> Self {
        const MAX_EXACT_IN_A_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;
        let mut flags = flag::VALUE | flag::CLEAR_NUMBER;
        if plain.starts_with_zero && plain.n_whole_digits > 1 {
            flags |= flag::CODE;
        }
        if plain.n_decimals.is_some() {
            let as_grouped = if plain.may_be_grouped() && !plain.has_exponent { reading::COMMA_NUMBER } else { 0 };
            let flags = flags | flag::POINT | flag::FLOAT_IF_POINT;
            return Self { readings: reading::POINT_NUMBER | as_grouped, flags };
        }
        if plain.has_exponent {
            flags |= flag::FLOAT;
        } else if plain.n_whole_digits > f64::DIGITS as usize {
            flags |= match text.parse::<i64>() {
                Ok(number) if number.unsigned_abs() > MAX_EXACT_IN_A_FLOAT => flag::LONG_INTEGER,
                Ok(_) => 0,
                Err(_) => flag::CODE,
            };
        }
        Self { readings: reading::NUMBER, flags }
    }

    /// Classifies a number such as `1.234,5` or `(12)`. Returns `None` if it is not a number with either decimal mark.
    pub(super) fn of_formatted_number(text: &str) -> Option<Self> {
        let mut class = Self::TEXT;
        for (mark, reading, float_flag) in [
            (DecimalMark::Point, reading::POINT_NUMBER, flag::FLOAT_IF_POINT),
            (DecimalMark::Comma, reading::COMMA_NUMBER, flag::FLOAT_IF_COMMA),
        ] {
            let Some(plain_text) = number::to_plain(text, mark) else { continue };
            let plain = PlainNumber::parse(&plain_text)?;
            let is_clear = !(text.ends_with([')', '-']) || (text.starts_with('+') && plain.is_whole()));
            class.readings |= reading;
            class.flags |= Self::of_plain_number(&plain_text, &plain).flags & (flag::CODE | flag::LONG_INTEGER);
            class.flags |= flag_if(!plain.is_whole(), float_flag) | flag_if(is_clear, flag::CLEAR_NUMBER);
        }
        class.flags |= flag_if(text.contains('.'), flag::POINT) | flag_if(text.contains(','), flag::COMMA);
        Some(class).filter(|class| !class.is_text())
    }

    #[inline]
    pub(super) fn of_date(date: ParsedDate, readings: u8) -> Self {
        const NANOSECOND_YEARS: std::ops::Range<i32> = 1678..2262;
        let time_flag = match date {
            ParsedDate { has_zone: true, .. } => flag::ZONED_TIME,
            ParsedDate { has_time_of_day: true, .. } => flag::LOCAL_TIME,
            _ => 0,
        };
        let precision_flag = flag_if(!date.time.nanosecond().is_multiple_of(1_000), flag::NANOSECONDS);
        let range_flag = flag_if(!NANOSECOND_YEARS.contains(&date.time.year()), flag::DISTANT_YEAR);
        Self { readings, flags: flag::VALUE | time_flag | precision_flag | range_flag }
    }

    /// Classifies a date such as `01/02/2024`. Returns `None` if it is not a date in either order.
    pub(super) fn of_formatted_date(text: &str) -> Option<Self> {
        let [day_first, month_first] =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| dates::parse_common(text, order));
        let readings =
            day_first.map_or(0, |_| reading::DAY_FIRST_DATE) | month_first.map_or(0, |_| reading::MONTH_FIRST_DATE);
        let mut class = Self::of_date(day_first.or(month_first)?, readings);
        class.flags |= flag_if(day_first != month_first, flag::SWAPPABLE_DATE);
        Some(class)
    }
}

#[inline]
fn flag_if(condition: bool, flag: u16) -> u16 {
    if condition { flag } else { 0 }
}
