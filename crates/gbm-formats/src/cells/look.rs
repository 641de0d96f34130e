//! What one cell can be read as. The readings that fit a column are those that fit every one of its cells.

use chrono::{Datelike, Timelike};
use regex::RegexSet;

use super::moment::{self, DateOrder, Format, Moment};
use super::number::{self, DecimalMark, Plain};
use crate::error::error;
use crate::{ReadOptions, Result};

/// The words that stand for NULL among numbers, dates and booleans. Among text they are text: `NA` is Namibia.
const NULL_WORDS: [&str; 21] = [
    "NA", "N/A", "n.a.", "NULL", "None", "NaN", "NaT", "<NA>", "\\N", "-", "--", "–", ".", "?", "#N/A", "#DIV/0!",
    "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
];

/// The ways to read a cell, as bits.
pub(super) mod reading {
    pub const POINT_NUMBER: u8 = 1;
    pub const COMMA_NUMBER: u8 = 1 << 1;
    pub const DAY_FIRST_DATE: u8 = 1 << 2;
    pub const MONTH_FIRST_DATE: u8 = 1 << 3;
    pub const BOOLEAN: u8 = 1 << 4;
    pub const TIME_OF_DAY: u8 = 1 << 5;
    /// A date in a format that an option gives. It comes before a number, since `20240131` is both.
    pub const GIVEN_DATE: u8 = 1 << 6;
    pub const NUMBER: u8 = POINT_NUMBER | COMMA_NUMBER;
    pub const DATE: u8 = DAY_FIRST_DATE | MONTH_FIRST_DATE;
    pub const ANY: u8 = u8::MAX;
}

/// What else decides a column's type, as bits. A column has a feature if any of its cells does.
pub(super) mod feature {
    /// A value, as opposed to a stand-in for NULL.
    pub const VALUE: u16 = 1;
    pub const NULL_WORD: u16 = 1 << 1;
    pub const POINT: u16 = 1 << 2;
    pub const COMMA: u16 = 1 << 3;
    pub const FLOAT_IF_POINT: u16 = 1 << 4;
    pub const FLOAT_IF_COMMA: u16 = 1 << 5;
    /// A whole number that a float would round.
    pub const LONG_INTEGER: u16 = 1 << 6;
    /// Digits that a number would not keep: a leading zero, or more than 64 bits of them.
    pub const CODE: u16 = 1 << 7;
    /// A value that is a number by itself. `(12)`, `12-` and `+12` are numbers only beside such values.
    pub const CLEAR_NUMBER: u16 = 1 << 8;
    /// A date that changes when its day and month are swapped.
    pub const SWAPPABLE_DATE: u16 = 1 << 9;
    pub const ZONED_TIME: u16 = 1 << 10;
    pub const LOCAL_TIME: u16 = 1 << 11;
    pub const NANOSECONDS: u16 = 1 << 12;
    /// A year outside the range of a timestamp in nanoseconds.
    pub const DISTANT_YEAR: u16 = 1 << 13;
    pub const FLOAT: u16 = FLOAT_IF_POINT | FLOAT_IF_COMMA;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Look {
    pub(super) readings: u8,
    pub(super) features: u16,
}

impl Look {
    pub const TEXT: Self = Self { readings: 0, features: feature::VALUE };
    pub const BOOLEAN: Self = Self { readings: reading::BOOLEAN, features: feature::VALUE };
    pub const NULL: Self = Self { readings: reading::ANY, features: 0 };

    pub fn is_text(self) -> bool {
        self.readings == 0
    }

    /// Whether it is a number, a date, a time or a boolean.
    pub fn is_typed(self) -> bool {
        self.readings != 0 && self.features & feature::VALUE != 0
    }

    /// Whether some type fits both cells.
    pub fn is_like(self, other: Self) -> bool {
        self.readings & other.readings != 0
    }

    /// Returns the look of a JSON number, whose point is always a decimal mark.
    pub fn of_json_number(text: &str) -> Self {
        let look = Plain::parse(text).map_or(Self::TEXT, |plain| Self::of_plain_number(text, &plain));
        Self { readings: look.readings & reading::POINT_NUMBER, ..look }
    }

    /// Returns the look of a JSON string, which is text unless it is a date in ISO 8601.
    pub fn of_json_string(text: &str) -> Self {
        moment::parse_iso(text).map_or(Self::TEXT, |moment| Self::of_moment(moment, reading::DATE))
    }

    #[inline]
    fn of_plain_number(text: &str, plain: &Plain) -> Self {
        const MAX_EXACT_IN_A_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;
        let mut features = feature::VALUE | feature::CLEAR_NUMBER;
        if plain.starts_with_zero && plain.n_whole_digits > 1 {
            features |= feature::CODE;
        }
        if plain.n_decimals.is_some() {
            let as_grouped = if plain.may_be_grouped() && !plain.has_exponent { reading::COMMA_NUMBER } else { 0 };
            let features = features | feature::POINT | feature::FLOAT_IF_POINT;
            return Self { readings: reading::POINT_NUMBER | as_grouped, features };
        }
        if plain.has_exponent {
            features |= feature::FLOAT;
        } else if plain.n_whole_digits > f64::DIGITS as usize {
            features |= match text.parse::<i64>() {
                Ok(number) if number.unsigned_abs() > MAX_EXACT_IN_A_FLOAT => feature::LONG_INTEGER,
                Ok(_) => 0,
                Err(_) => feature::CODE,
            };
        }
        Self { readings: reading::NUMBER, features }
    }

    fn of_written_number(text: &str) -> Option<Self> {
        let mut look = Self::TEXT;
        for (mark, reading, float) in [
            (DecimalMark::Point, reading::POINT_NUMBER, feature::FLOAT_IF_POINT),
            (DecimalMark::Comma, reading::COMMA_NUMBER, feature::FLOAT_IF_COMMA),
        ] {
            let Some(plain_text) = number::to_plain(text, mark) else { continue };
            let plain = Plain::parse(&plain_text)?;
            let is_clear = !(text.ends_with([')', '-']) || (text.starts_with('+') && plain.is_whole()));
            look.readings |= reading;
            look.features |=
                Self::of_plain_number(&plain_text, &plain).features & (feature::CODE | feature::LONG_INTEGER);
            look.features |= (float * u16::from(!plain.is_whole())) | (feature::CLEAR_NUMBER * u16::from(is_clear));
        }
        look.features |=
            (feature::POINT * u16::from(text.contains('.'))) | (feature::COMMA * u16::from(text.contains(',')));
        Some(look).filter(|look| !look.is_text())
    }

    #[inline]
    fn of_moment(moment: Moment, readings: u8) -> Self {
        let clock = match moment {
            Moment { has_zone: true, .. } => feature::ZONED_TIME,
            Moment { has_time_of_day: true, .. } => feature::LOCAL_TIME,
            _ => 0,
        };
        let precision = if moment.time.nanosecond().is_multiple_of(1_000) { 0 } else { feature::NANOSECONDS };
        let range = if (1678..2262).contains(&moment.time.year()) { 0 } else { feature::DISTANT_YEAR };
        Self { readings, features: feature::VALUE | clock | precision | range }
    }

    fn of_written_date(text: &str) -> Option<Self> {
        let [day_first, month_first] =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| moment::parse_common(text, order));
        let readings =
            day_first.map_or(0, |_| reading::DAY_FIRST_DATE) | month_first.map_or(0, |_| reading::MONTH_FIRST_DATE);
        let mut look = Self::of_moment(day_first.or(month_first)?, readings);
        look.features |= if day_first == month_first { 0 } else { feature::SWAPPABLE_DATE };
        Some(look)
    }
}

/// Reads cells as the options say.
pub(crate) struct CellParser {
    /// The values that are NULL in every column. They replace [`NULL_WORDS`].
    given_nulls: Option<RegexSet>,
    date_formats: Vec<Format>,
}

impl CellParser {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let given_nulls = (!options.null_patterns.is_empty()).then(|| RegexSet::new(&options.null_patterns));
        Ok(Self {
            given_nulls: given_nulls.transpose().map_err(|cause| error!("null_regex cannot be read: {cause}"))?,
            date_formats: options
                .date_formats
                .iter()
                .map(|format| moment::parse_format(format))
                .collect::<Result<_>>()?,
        })
    }

    /// Whether a cell is NULL whatever its column's type.
    #[inline]
    pub(super) fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.given_nulls.as_ref().is_some_and(|nulls| nulls.is_match(cell.trim()))
    }

    /// Whether a trimmed cell is NULL in a column that is not text.
    pub(super) fn is_null_word(&self, text: &str) -> bool {
        text.is_empty() || (self.given_nulls.is_none() && NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }

    pub(super) fn moment(&self, text: &str, order: DateOrder) -> Option<Moment> {
        self.given_moment(text).or_else(|| moment::parse_iso(text)).or_else(|| moment::parse_common(text, order))
    }

    fn given_moment(&self, text: &str) -> Option<Moment> {
        self.date_formats.iter().find_map(|format| moment::parse_with(text, format))
    }

    #[inline]
    pub fn look(&self, cell: &str) -> Look {
        if self.is_null(cell) {
            return Look::NULL;
        }
        match Plain::parse(cell) {
            Some(plain) if self.date_formats.is_empty() => Look::of_plain_number(cell, &plain),
            _ => self.look_closely(cell.trim()),
        }
    }

    fn look_closely(&self, text: &str) -> Look {
        let number = Plain::parse(text).map(|plain| Look::of_plain_number(text, &plain));
        if let Some(moment) = self.given_moment(text) {
            let (date, number) =
                (Look::of_moment(moment, reading::DATE | reading::GIVEN_DATE), number.unwrap_or(Look::TEXT));
            return Look { readings: date.readings | number.readings, features: date.features | number.features };
        }
        if let Some(look) =
            number.or_else(|| moment::parse_iso(text).map(|moment| Look::of_moment(moment, reading::DATE)))
        {
            return look;
        }
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Look::BOOLEAN;
        }
        if let Some(number) = number::non_finite(text) {
            // pandas writes NaN for whatever is missing, so it may stand among dates too.
            let readings = if number.is_nan() && self.is_null_word(text) { reading::ANY } else { reading::NUMBER };
            let readings = readings & !reading::GIVEN_DATE;
            return Look { readings, features: feature::VALUE | feature::CLEAR_NUMBER | feature::FLOAT };
        }
        if self.is_null_word(text) {
            return Look { readings: reading::ANY, features: feature::NULL_WORD };
        }
        if moment::parse_time_of_day(text).is_some() {
            return Look { readings: reading::TIME_OF_DAY, features: feature::VALUE };
        }
        Look::of_written_number(text).or_else(|| Look::of_written_date(text)).unwrap_or(Look::TEXT)
    }
}
