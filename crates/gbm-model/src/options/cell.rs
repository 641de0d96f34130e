//! Reads one cell of an Arrow column as JSON, so that a column can supply the value of an option.

use arrow_array::cast::AsArray;
use arrow_array::types::{IntervalMonthDayNano, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, downcast_dictionary_array, downcast_temporal_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, IntervalUnit};
use gbm_base::data::{ColumnReader, Rows};
use gbm_base::{Column, Result, ensure, error};
use serde_json::{Map, Value};

use super::spec::label_text;

/// Returns whether every row holds the same value.
pub fn is_constant(column: &Column) -> bool {
    let chunks = column.chunks();
    // A chunk is constant if it equals itself shifted by one row.
    let repeats_first_value = |chunk: &ArrayRef| {
        let overlap = chunk.len() - 1;
        *chunk.slice(0, 1) == *chunks[0].slice(0, 1) && *chunk.slice(0, overlap) == *chunk.slice(1, overlap)
    };
    column.len() <= 1 || chunks.iter().all(repeats_first_value)
}

/// Returns the single value of a column that supplies the option or parameter `name`, or an error if its rows differ.
pub fn constant_value(name: &str, column: &Column) -> Result<Value> {
    if column.len() == 0 {
        return Ok(Value::Null);
    }
    let first = value_at(column, 0)?;
    if !is_constant(column) {
        for row in 1..column.len() {
            let other = value_at(column, row)?;
            ensure!(
                other == first,
                Option,
                "'{name}' must be the same on every row of a group, but it is both {first} and {other}. \
                 Group by the column that it comes from. If you meant a name in SQL, write it in single quotes."
            );
        }
    }
    Ok(first)
}

/// Returns the value on one row of a column, as JSON.
pub fn value_at(column: &Column, row: usize) -> Result<Value> {
    let (chunk, index) = column.locate(row);
    to_json(chunk, index).ok_or_else(|| {
        error!(Option, "'{}' has the type {}, which no option takes", column.name(), column.value_type())
    })
}

/// Converts one cell to JSON. Returns `None` for a type that no option takes.
fn to_json(array: &ArrayRef, index: usize) -> Option<Value> {
    if array.is_null(index) {
        return Some(Value::Null);
    }
    let list = |items: ArrayRef| (0..items.len()).map(|item| to_json(&items, item)).collect();
    match array.data_type() {
        DataType::Null => Some(Value::Null),
        DataType::Boolean => Some(array.as_boolean().value(index).into()),
        DataType::Utf8 => Some(array.as_string::<i32>().value(index).into()),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(index).into()),
        DataType::Utf8View => Some(array.as_string_view().value(index).into()),
        DataType::List(_) => list(array.as_list::<i32>().value(index)),
        DataType::LargeList(_) => list(array.as_list::<i64>().value(index)),
        DataType::FixedSizeList(..) => list(array.as_fixed_size_list().value(index)),
        DataType::Struct(fields) => {
            let entries = fields.iter().zip(array.as_struct().columns());
            let entries = entries.map(|(field, values)| Some((field.name().clone(), to_json(values, index)?)));
            entries.collect::<Option<Map<_, _>>>().map(Value::from)
        }
        DataType::Map(..) => {
            let pairs = array.as_map().value(index);
            let entry = |pair| Some((label_text(&to_json(pairs.column(0), pair)?)?, to_json(pairs.column(1), pair)?));
            (0..pairs.len()).map(entry).collect::<Option<Map<_, _>>>().map(Value::from)
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            // The text is as the options that take a duration read it. They refuse one that mixes units.
            let IntervalMonthDayNano { months, days, nanoseconds } =
                array.as_primitive::<IntervalMonthDayNanoType>().value(index);
            let parts = [(i64::from(months), "mo"), (i64::from(days), "d"), (nanoseconds / 1_000, "us")];
            let text: String =
                parts.iter().filter(|(count, _)| *count != 0).map(|(count, unit)| format!("{count}{unit}")).collect();
            Some(if text.is_empty() { "0d".into() } else { text.into() })
        }
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => time_text(array, index).map(Value::from),
        numeric if numeric.is_numeric() => {
            let column = Column::new("", array.clone());
            let number = ColumnReader::new(&column, "").ok()?.numbers(&Rows::Range(index..index + 1))[0];
            Some(match number {
                // JSON has no NaN or infinity. They would become NULL and select the default, so they become text.
                _ if !number.is_finite() => number.to_string().into(),
                _ if number.fract() == 0.0 && number.abs() < 1e18 => (number as i64).into(),
                _ => number.into(),
            })
        }
        _ => {
            let array = array.as_ref();
            downcast_dictionary_array! {
                array => to_json(array.values(), array.keys().value(index).as_usize()),
                _ => None,
            }
        }
    }
}

/// Writes a date or a timestamp as ISO 8601 does. A timestamp that has a zone is written in UTC.
fn time_text(array: &dyn Array, index: usize) -> Option<String> {
    let time = downcast_temporal_array!(array => array.value_as_datetime(index)?, _ => return None);
    Some(match array.data_type() {
        DataType::Timestamp(_, Some(_)) => format!("{time:?}Z"),
        DataType::Timestamp(_, None) => format!("{time:?}"),
        _ => time.date().to_string(),
    })
}
