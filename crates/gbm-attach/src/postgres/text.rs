//! Formats Arrow's values as the text that Postgres parses. Every digit is written, and Postgres does any rounding.

use std::fmt::Write;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use datafusion::error::Result;
use gbm_postgres_types::{postgres_type, strict_cast, to_json};
use tokio_postgres::types::{Kind, Type};

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Formats each value for a column of the type `target`.
pub fn format_values(values: &ArrayRef, target: &Type) -> Result<StringViewArray> {
    use DataType::*;
    let holds_structs = postgres_type(&one_dimension(values.data_type())) == Type::JSON;
    let is_json =
        matches!(*target, Type::JSON | Type::JSONB) || (holds_structs && !matches!(target.kind(), Kind::Array(_)));
    let cast_to_text = |values: &ArrayRef| Ok(strict_cast(values, &Utf8View)?.as_string_view().clone());
    match values.data_type() {
        Dictionary(_, item) => format_values(&strict_cast(values, item)?, target),
        RunEndEncoded(_, item) => format_values(&strict_cast(values, item.data_type())?, target),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) if !is_json => {
            format_arrays(&strict_cast(values, &LargeList(item.clone()))?, target)
        }
        nested if nested.is_nested() => cast_to_text(&to_json(values)?),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let values = strict_cast(values, &LargeBinary)?;
            Ok(values.as_binary::<i64>().iter().map(|bytes| bytes.map(hex)).collect())
        }
        // Timestamps are written in UTC, because a zone's historical offset may have seconds, which Arrow would omit.
        Timestamp(unit, Some(_)) => cast_to_text(&strict_cast(values, &Timestamp(*unit, Some("+00:00".into())))?),
        Date64 => cast_to_text(&strict_cast(values, &Date32)?),
        Duration(unit) => {
            let nanoseconds_per_unit = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            let counts = strict_cast(values, &Int64)?;
            let text = |count: i64| format_duration(i128::from(count) * nanoseconds_per_unit);
            Ok(counts.as_primitive::<Int64Type>().iter().map(|count| count.map(text)).collect())
        }
        Interval(_) => {
            let intervals = strict_cast(values, &Interval(IntervalUnit::MonthDayNano))?;
            let texts = intervals.as_primitive::<IntervalMonthDayNanoType>().iter().map(|interval| {
                interval.map(|parts| {
                    format!(
                        "{:+} months {:+} days {}",
                        parts.months,
                        parts.days,
                        format_duration(parts.nanoseconds.into())
                    )
                })
            });
            Ok(texts.collect())
        }
        _ => cast_to_text(values),
    }
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

/// Returns the innermost list type of nested lists, and any other type unchanged.
/// In Postgres, an array has the same type whatever its number of dimensions.
pub fn one_dimension(data_type: &DataType) -> DataType {
    match item_type(data_type) {
        Some(inner) if item_type(inner).is_some() => one_dimension(inner),
        _ => data_type.clone(),
    }
}

/// Formats lists as `{"a","b",NULL}`. Nested lists become arrays of several dimensions.
fn format_arrays(lists: &ArrayRef, target: &Type) -> Result<StringViewArray> {
    let lists = lists.as_list::<i64>();
    let items = format_values(lists.values(), target)?;
    let has_arrays = item_type(&lists.value_type()).is_some();
    let item_text = |index: i64| match index as usize {
        index if items.is_null(index) => "NULL".into(),
        index if has_arrays => items.value(index).into(),
        index => format!("\"{}\"", items.value(index).replace('\\', r"\\").replace('"', "\\\"")),
    };
    let list_text = |(row, bounds): (usize, &[i64])| {
        lists.is_valid(row).then(|| format!("{{{}}}", Vec::from_iter((bounds[0]..bounds[1]).map(item_text)).join(",")))
    };
    Ok(lists.value_offsets().windows(2).enumerate().map(list_text).collect())
}

fn hex(bytes: &[u8]) -> String {
    let mut text = String::from(r"\x");
    bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text
}

/// Formats a duration as `+36:00:00.000000000`.
fn format_duration(nanoseconds: i128) -> String {
    let sign = if nanoseconds < 0 { '-' } else { '+' };
    let (seconds, fraction) =
        (nanoseconds.unsigned_abs() / NANOS_PER_SECOND, nanoseconds.unsigned_abs() % NANOS_PER_SECOND);
    format!("{sign}{}:{:02}:{:02}.{fraction:09}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
}

/// Returns text as a SQL literal that is valid under either value of the server's `standard_conforming_strings`.
pub fn string_literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// Returns rows in the text format of `COPY`.
pub fn copy_lines(columns: &[StringViewArray], rows: usize) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in 0..rows {
        for (position, column) in columns.iter().enumerate() {
            if column.is_null(row) {
                lines.extend_from_slice(br"\N");
            } else {
                push_escaped(column.value(row), &mut lines);
            }
            lines.push(if position + 1 == columns.len() { b'\n' } else { b'\t' });
        }
    }
    lines
}

fn push_escaped(text: &str, lines: &mut Vec<u8>) {
    for &byte in text.as_bytes() {
        match byte {
            b'\\' => lines.extend_from_slice(br"\\"),
            b'\t' => lines.extend_from_slice(br"\t"),
            b'\n' => lines.extend_from_slice(br"\n"),
            b'\r' => lines.extend_from_slice(br"\r"),
            _ => lines.push(byte),
        }
    }
}
