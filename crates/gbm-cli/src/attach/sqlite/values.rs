//! Arrow's values as SQLite's integers, reals, text and blobs, and back.
//!
//! A value is bound in the kind that is nearest to its own type. SQLite then applies its column's affinity.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use rusqlite::types::ValueRef;

use crate::attach::digits::{Digits, MAX_DOUBLE_DIGITS};
use crate::cells::{Cell, strict_cast};
use crate::wire;

/// A column of values that are ready to be bound.
pub struct Stored {
    values: ArrayRef,
    /// Whether `values` has the texts of decimals, each of which becomes an integer or a real.
    has_decimals: bool,
}

impl Stored {
    /// A column that `is_text` takes a decimal with all its digits.
    pub fn new(values: &ArrayRef, is_text: bool) -> Result<Self> {
        let plain = wire::plain_type(values.data_type());
        let is_decimal = plain.is_decimal() || plain == DataType::UInt64;
        let values = match plain {
            _ if plain.is_nested() => wire::json(values)?,
            _ if is_decimal => strict_cast(values, &DataType::Utf8View)?,
            _ if plain.is_integer() || plain == DataType::Boolean => strict_cast(values, &DataType::Int64)?,
            _ if plain.is_floating() => strict_cast(values, &DataType::Float64)?,
            DataType::BinaryView => strict_cast(values, &plain)?,
            DataType::Timestamp(..) => timestamp_texts(&strict_cast(values, &plain)?)?,
            DataType::Date32 | DataType::Time64(_) => strict_cast(&strict_cast(values, &plain)?, &DataType::Utf8View)?,
            _ => strict_cast(values, &DataType::Utf8View)?,
        };
        Ok(Self { values, has_decimals: is_decimal && !is_text })
    }

    pub fn value(&self, row: usize) -> Result<ValueRef<'_>> {
        let values = &self.values;
        Ok(match values.data_type() {
            _ if values.is_null(row) => ValueRef::Null,
            DataType::Int64 => ValueRef::Integer(values.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => ValueRef::Real(values.as_primitive::<Float64Type>().value(row)),
            DataType::BinaryView => ValueRef::Blob(values.as_binary_view().value(row)),
            _ if self.has_decimals => number(values.as_string_view().value(row))?,
            _ => ValueRef::Text(values.as_string_view().value(row).as_bytes()),
        })
    }
}

/// Times in UTC as SQLite's `datetime` writes them, so that they sort with its own: `2024-01-31 10:00:00`.
fn timestamp_texts(times: &ArrayRef) -> Result<ArrayRef> {
    let times = strict_cast(times, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
    let texts = strict_cast(&times, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>().iter().map(|text| text.map(|text| text.replace('T', " ")));
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

fn number(decimal: &str) -> Result<ValueRef<'static>> {
    let digits = Digits::of(decimal);
    let whole = decimal.split_once('.').map_or(decimal, |(whole, _)| whole);
    match (whole.parse(), decimal.parse()) {
        (Ok(integer), _) if digits.fraction.is_empty() => Ok(ValueRef::Integer(integer)),
        (_, Ok(real)) if digits.whole.len() <= MAX_DOUBLE_DIGITS => Ok(ValueRef::Real(real)),
        _ => exec_err!("SQLite would round {decimal}. Store it as TEXT to keep its digits, or cast it to DOUBLE"),
    }
}

pub fn cell(value: ValueRef<'_>) -> Result<Cell<'_>> {
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Float(number),
        ValueRef::Text(text) => {
            Cell::Text(str::from_utf8(text).map_err(|error| exec_datafusion_err!("{error}"))?.into())
        }
        ValueRef::Blob(bytes) => Cell::Bytes(bytes),
    })
}
