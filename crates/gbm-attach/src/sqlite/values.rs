//! Converts between Arrow's values and SQLite's storage classes: integer, real, text and blob.
//!
//! A value is bound in the storage class that is closest to its type. SQLite then applies the column's affinity.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use gbm_postgres_types::{Cell, canonical_type, strict_cast, to_json};
use rusqlite::types::ValueRef;

use crate::database::digits::{Digits, MAX_DOUBLE_DIGITS};

/// A column of values that are ready to be bound to a statement.
pub struct BindableColumn {
    values: ArrayRef,
    /// Whether `values` holds decimals as text, each of which is bound as an integer or a real.
    has_decimals: bool,
}

impl BindableColumn {
    /// Converts an array. If the target column `is_text`, a decimal is bound as text and keeps all its digits.
    pub fn convert(values: &ArrayRef, is_text: bool) -> Result<Self> {
        let canonical = canonical_type(values.data_type());
        let is_decimal = canonical.is_decimal() || canonical == DataType::UInt64;
        let values = match canonical {
            _ if canonical.is_nested() => to_json(values)?,
            _ if is_decimal => strict_cast(values, &DataType::Utf8View)?,
            _ if canonical.is_integer() || canonical == DataType::Boolean => strict_cast(values, &DataType::Int64)?,
            _ if canonical.is_floating() => strict_cast(values, &DataType::Float64)?,
            DataType::BinaryView => strict_cast(values, &canonical)?,
            DataType::Timestamp(..) => timestamp_texts(&strict_cast(values, &canonical)?)?,
            DataType::Date32 | DataType::Time64(_) => {
                strict_cast(&strict_cast(values, &canonical)?, &DataType::Utf8View)?
            }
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
            _ if self.has_decimals => decimal_to_number(values.as_string_view().value(row))?,
            _ => ValueRef::Text(values.as_string_view().value(row).as_bytes()),
        })
    }
}

/// Formats timestamps in UTC as `2024-01-31 10:00:00`, so that they sort with the results of SQLite's `datetime`.
fn timestamp_texts(times: &ArrayRef) -> Result<ArrayRef> {
    let times = strict_cast(times, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
    let texts = strict_cast(&times, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>().iter().map(|text| text.map(|text| text.replace('T', " ")));
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

/// Returns a decimal as an integer or a real. Fails if that would round any digit before the decimal point.
fn decimal_to_number(decimal: &str) -> Result<ValueRef<'static>> {
    let digits = Digits::parse(decimal);
    let whole = decimal.split_once('.').map_or(decimal, |(whole, _)| whole);
    match (whole.parse(), decimal.parse()) {
        (Ok(integer), _) if digits.fraction.is_empty() => Ok(ValueRef::Integer(integer)),
        (_, Ok(real)) if digits.whole.len() <= MAX_DOUBLE_DIGITS => Ok(ValueRef::Real(real)),
        _ => exec_err!("SQLite would round {decimal}. Store it as TEXT to keep its digits, or cast it to DOUBLE"),
    }
}

pub fn to_cell(value: ValueRef<'_>) -> Result<Cell<'_>> {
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
