//! Converts a column's cells to an Arrow array. A cell that does not fit is an error, and never becomes NULL.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, NullBuilder, StringBuilder};
use arrow_array::timezone::Tz;
use arrow_array::types::Date32Type;
use arrow_array::{ArrayRef, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use chrono::{NaiveTime, Timelike};

use super::dates::{ParsedDate, parse_time_of_day};
use super::number::{self, DecimalMark};
use super::parser::CellParser;
use super::style::Style;
use crate::Result;

pub(crate) struct ColumnBuilder<'a> {
    values: Values,
    data_type: &'a DataType,
    style: Style,
    parser: &'a CellParser,
}

/// The values so far, in a type that Arrow can cast exactly to the column's type.
enum Values {
    Nulls(NullBuilder),
    Texts(StringBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
    Booleans(BooleanBuilder),
    Days(Int64Builder),
    /// A time without a zone is taken to be in the column's zone.
    Timestamps(Int64Builder, TimeUnit, Option<Tz>),
    NanosecondsOfDay(Int64Builder),
    /// Decimals and the other declared types, as trimmed text for Arrow to parse.
    Others(StringBuilder),
}

impl<'a> ColumnBuilder<'a> {
    pub fn new(data_type: &'a DataType, style: Style, parser: &'a CellParser) -> Result<Self> {
        let values = match data_type {
            DataType::Null => Values::Nulls(NullBuilder::new()),
            DataType::Boolean => Values::Booleans(BooleanBuilder::new()),
            DataType::Date32 => Values::Days(Int64Builder::new()),
            DataType::Timestamp(unit, zone) => {
                Values::Timestamps(Int64Builder::new(), *unit, zone.as_deref().map(str::parse).transpose()?)
            }
            DataType::Time64(TimeUnit::Nanosecond) => Values::NanosecondsOfDay(Int64Builder::new()),
            DataType::UInt64 => Values::Others(StringBuilder::new()),
            _ if data_type.is_integer() => Values::Integers(Int64Builder::new()),
            _ if data_type.is_floating() => Values::Floats(Float64Builder::new()),
            _ if data_type.is_string() || data_type.is_binary() => Values::Texts(StringBuilder::new()),
            _ => Values::Others(StringBuilder::new()),
        };
        Ok(Self { values, data_type, style, parser })
    }

    /// Adds a cell, and returns `false` if the column's type cannot hold it.
    #[inline]
    pub fn push(&mut self, cell: &str) -> bool {
        if self.parser.is_null(cell) {
            self.push_null();
            return true;
        }
        let has_point = self.style.mark == DecimalMark::Point;
        // Nearly every cell takes one of these three fast paths.
        let pushed = match &mut self.values {
            Values::Texts(texts) => {
                texts.append_value(cell);
                return true;
            }
            Values::Integers(integers) => cell.parse().ok().map(|number| integers.append_value(number)),
            Values::Floats(floats) if has_point => cell.parse().ok().map(|number| floats.append_value(number)),
            _ => None,
        };
        pushed.or_else(|| self.push_slowly(cell.trim())).is_some()
    }

    /// Adds a trimmed cell that the fast paths could not parse. Returns `None` if it is neither a value nor a word for
    /// NULL.
    fn push_slowly(&mut self, text: &str) -> Option<()> {
        self.push_value(text).or_else(|| self.parser.is_null_word(text).then(|| self.push_null()))
    }

    fn push_value(&mut self, text: &str) -> Option<()> {
        let plain = || number::to_plain(text, self.style.mark);
        let date = || self.parser.parse_date(text, self.style.order);
        match &mut self.values {
            Values::Nulls(_) | Values::Texts(_) => return None,
            Values::Integers(integers) => integers.append_value(parse_whole_number(&plain()?)?),
            Values::Floats(floats) => {
                floats.append_value(number::parse_non_finite(text).or_else(|| plain()?.parse().ok())?)
            }
            Values::Booleans(booleans) => booleans.append_value(parse_boolean(text)?),
            Values::Days(days) => days.append_value(Date32Type::from_naive_date(date()?.time.date()).into()),
            Values::Timestamps(times, unit, zone) => times.append_value(to_timestamp(date()?, *unit, *zone)?),
            Values::NanosecondsOfDay(times) => {
                let time = parse_time_of_day(text).or_else(|| NaiveTime::parse_from_str(text, "%H:%M").ok())?;
                let seconds = i64::from(time.num_seconds_from_midnight());
                times.append_value(seconds * 1_000_000_000 + i64::from(time.nanosecond()));
            }
            Values::Others(texts) if self.data_type.is_numeric() => texts.append_value(plain()?),
            Values::Others(_) if self.parser.is_null_word(text) => return None,
            Values::Others(texts) => texts.append_value(text),
        }
        Some(())
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Nulls(nulls) => nulls.append_null(),
            Values::Texts(texts) | Values::Others(texts) => texts.append_null(),
            Values::Floats(floats) => floats.append_null(),
            Values::Booleans(booleans) => booleans.append_null(),
            Values::Integers(integers)
            | Values::Days(integers)
            | Values::Timestamps(integers, ..)
            | Values::NanosecondsOfDay(integers) => integers.append_null(),
        }
    }

    /// Returns the cells that were added since the last call, as an array of the column's type.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let values: ArrayRef = match &mut self.values {
            Values::Nulls(nulls) => Arc::new(std::mem::take(nulls).finish()),
            Values::Texts(texts) | Values::Others(texts) => Arc::new(texts.finish()),
            Values::Floats(floats) => Arc::new(floats.finish()),
            Values::Booleans(booleans) => Arc::new(booleans.finish()),
            Values::Integers(integers) | Values::Days(integers) | Values::NanosecondsOfDay(integers) => {
                Arc::new(integers.finish())
            }
            // The values are already in UTC, so they are only relabelled. A cast would shift them by the zone's offset.
            Values::Timestamps(timestamps, ..) => {
                let timestamps = arrow_array::Array::into_data(timestamps.finish());
                make_array(timestamps.into_builder().data_type(self.data_type.clone()).build()?)
            }
        };
        Ok(cast_with_options(&values, self.data_type, &CastOptions { safe: false, ..CastOptions::default() })?)
    }
}

/// Parses a whole number such as `12`, or `12.0`, which pandas writes in a column that has missing values.
fn parse_whole_number(plain: &str) -> Option<i64> {
    let (whole, decimals) = plain.split_once('.').unwrap_or((plain, ""));
    whole.parse().ok().filter(|_| decimals.bytes().all(|digit| digit == b'0'))
}

/// Parses a boolean. Type inference accepts only `true` and `false`, so the other words need a declared `BOOLEAN`
/// column.
fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// Returns the number of `unit`s since the start of 1970 in UTC.
fn to_timestamp(date: ParsedDate, unit: TimeUnit, zone: Option<Tz>) -> Option<i64> {
    let time = match zone.filter(|_| !date.has_zone) {
        Some(zone) => date.time.and_local_timezone(zone).latest()?.to_utc(),
        None => date.time.and_utc(),
    };
    match unit {
        TimeUnit::Second => Some(time.timestamp()),
        TimeUnit::Millisecond => Some(time.timestamp_millis()),
        TimeUnit::Microsecond => Some(time.timestamp_micros()),
        TimeUnit::Nanosecond => time.timestamp_nanos_opt(),
    }
}
