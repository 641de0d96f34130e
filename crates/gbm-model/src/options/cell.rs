//! One cell of an Arrow column as the value of an option.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use gbm_base::data::{Rows, Source};
use gbm_base::{Column, Result, ensure, error};
use serde_json::{Map, Value};

use super::spec::label;

/// Whether every row holds the same value.
pub fn is_constant(column: &Column) -> bool {
    let chunks = column.chunks();
    let level = |chunk: &ArrayRef| {
        let rest = chunk.len() - 1;
        *chunk.slice(0, 1) == *chunks[0].slice(0, 1) && *chunk.slice(0, rest) == *chunk.slice(1, rest)
    };
    column.len() <= 1 || chunks.iter().all(level)
}

/// The one value of a column that stands for the option or parameter `name`.
pub fn constant(name: &str, column: &Column) -> Result<Value> {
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
                 Group by the column that it comes from."
            );
        }
    }
    Ok(first)
}

pub fn value_at(column: &Column, row: usize) -> Result<Value> {
    let (chunk, place) = column.locate(row);
    json(chunk, place).ok_or_else(|| {
        error!(Option, "'{}' has the type {}, which no option takes", column.name(), column.value_type())
    })
}

fn json(array: &ArrayRef, place: usize) -> Option<Value> {
    if array.is_null(place) {
        return Some(Value::Null);
    }
    let list = |items: ArrayRef| (0..items.len()).map(|item| json(&items, item)).collect();
    match array.data_type() {
        DataType::Null => Some(Value::Null),
        DataType::Boolean => Some(array.as_boolean().value(place).into()),
        DataType::Utf8 => Some(array.as_string::<i32>().value(place).into()),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(place).into()),
        DataType::Utf8View => Some(array.as_string_view().value(place).into()),
        DataType::List(_) => list(array.as_list::<i32>().value(place)),
        DataType::LargeList(_) => list(array.as_list::<i64>().value(place)),
        DataType::FixedSizeList(..) => list(array.as_fixed_size_list().value(place)),
        DataType::Struct(fields) => {
            let entries = fields.iter().zip(array.as_struct().columns());
            let entries = entries.map(|(field, values)| Some((field.name().clone(), json(values, place)?)));
            entries.collect::<Option<Map<_, _>>>().map(Value::from)
        }
        DataType::Map(..) => {
            let pairs = array.as_map().value(place);
            let entry = |pair| Some((label(&json(pairs.column(0), pair)?)?, json(pairs.column(1), pair)?));
            (0..pairs.len()).map(entry).collect::<Option<Map<_, _>>>().map(Value::from)
        }
        numeric if numeric.is_numeric() => {
            let column = Column::new("", array.clone());
            let number = Source::new(&column, "").ok()?.numbers(&Rows::Range(place..place + 1))[0];
            Some(match number {
                // JSON has no such numbers and would make them NULL, which means the default.
                _ if !number.is_finite() => number.to_string().into(),
                _ if number.fract() == 0.0 && number.abs() < 1e18 => (number as i64).into(),
                _ => number.into(),
            })
        }
        _ => {
            let array = array.as_ref();
            downcast_dictionary_array! {
                array => json(array.values(), array.keys().value(place).as_usize()),
                _ => None,
            }
        }
    }
}
