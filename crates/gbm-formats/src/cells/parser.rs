//! Classifies and parses cells, using the options for NULL values and date formats.

use regex::RegexSet;

use super::class::{CellClass, flag, reading};
use super::dates::{self, DateOrder, Format, ParsedDate};
use super::number::{self, PlainNumber};
use crate::Result;
use crate::error::error;

/// The words that mean NULL in a column of numbers, dates or booleans. In a text column they are text: `NA` is Namibia.
const NULL_WORDS: [&str; 21] = [
    "NA", "N/A", "n.a.", "NULL", "None", "NaN", "NaT", "<NA>", "\\N", "-", "--", "–", ".", "?", "#N/A", "#DIV/0!",
    "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
];

pub(crate) struct CellParser {
    /// Matches the values that the options make NULL in every column. If this is set, [`NULL_WORDS`] are not used.
    custom_nulls: Option<RegexSet>,
    /// The date formats from the options, which are tried before the built-in ones.
    date_formats: Vec<Format>,
}

impl CellParser {
    /// Compiles regular expressions for NULL, and `strftime` formats for dates.
    pub fn compile(null_patterns: &[String], date_formats: &[String]) -> Result<Self> {
        let custom_nulls = (!null_patterns.is_empty()).then(|| RegexSet::new(null_patterns));
        Ok(Self {
            custom_nulls: custom_nulls.transpose().map_err(|cause| error!("null_regex cannot be read: {cause}"))?,
            date_formats: date_formats.iter().map(|format| dates::parse_format(format)).collect::<Result<_>>()?,
        })
    }

    /// Returns whether a cell is NULL in a column of any type.
    #[inline]
    pub(super) fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.custom_nulls.as_ref().is_some_and(|nulls| nulls.is_match(cell.trim()))
    }

    /// Returns whether a trimmed cell is NULL in a column that is not text.
    pub(super) fn is_null_word(&self, text: &str) -> bool {
        text.is_empty()
            || (self.custom_nulls.is_none() && NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }

    pub(super) fn parse_date(&self, text: &str, order: DateOrder) -> Option<ParsedDate> {
        self.parse_custom_date(text).or_else(|| dates::parse_iso(text)).or_else(|| dates::parse_common(text, order))
    }

    fn parse_custom_date(&self, text: &str) -> Option<ParsedDate> {
        self.date_formats.iter().find_map(|format| dates::parse_with(text, format))
    }

    /// Returns the ways in which a cell can be read.
    #[inline]
    pub fn classify(&self, cell: &str) -> CellClass {
        if self.is_null(cell) {
            return CellClass::NULL;
        }
        match PlainNumber::parse(cell) {
            Some(plain) if self.date_formats.is_empty() => CellClass::of_plain_number(cell, &plain),
            _ => self.classify_slowly(cell.trim()),
        }
    }

    fn classify_slowly(&self, text: &str) -> CellClass {
        let number = PlainNumber::parse(text).map(|plain| CellClass::of_plain_number(text, &plain));
        if let Some(date) = self.parse_custom_date(text) {
            let date = CellClass::of_date(date, reading::DATE | reading::CUSTOM_DATE);
            let number = number.unwrap_or(CellClass::TEXT);
            return CellClass { readings: date.readings | number.readings, flags: date.flags | number.flags };
        }
        if let Some(number) = number {
            return number;
        }
        if let Some(date) = dates::parse_iso(text) {
            return CellClass::of_date(date, reading::DATE);
        }
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return CellClass::BOOLEAN;
        }
        if let Some(number) = number::parse_non_finite(text) {
            // pandas writes NaN for any missing value, so NaN may also appear among dates.
            let readings = if number.is_nan() && self.is_null_word(text) { reading::ANY } else { reading::NUMBER };
            let readings = readings & !reading::CUSTOM_DATE;
            return CellClass { readings, flags: flag::VALUE | flag::CLEAR_NUMBER | flag::FLOAT };
        }
        if self.is_null_word(text) {
            return CellClass { readings: reading::ANY, flags: flag::NULL_WORD };
        }
        if dates::parse_time_of_day(text).is_some() {
            return CellClass { readings: reading::TIME_OF_DAY, flags: flag::VALUE };
        }
        CellClass::of_formatted_number(text).or_else(|| CellClass::of_formatted_date(text)).unwrap_or(CellClass::TEXT)
    }
}
