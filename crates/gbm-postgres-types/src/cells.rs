//! Collects single values, as a database or a client sends them, into Arrow arrays.
//!
//! A value that does not fit its column is an error. It never becomes NULL.

use std::borrow::Cow;
use std::error::Error;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryBuilder, Float64Builder, Int64Builder, ListArray, StringBuilder};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::exec_err;
use datafusion::error::Result;
use tokio_postgres::types::{FromSql, Kind, Type};

use crate::numeric::decode_numeric;

/// The number of days from 1970, where Arrow counts from, to 2000, where Postgres counts from.
const POSTGRES_EPOCH_DAYS: i64 = 10_957;
/// The years 1 to 9999, in days since 1970. The two ends stand for Postgres' `-infinity` and `infinity`.
const VALID_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// One value of one row.
#[derive(Debug)]
pub enum Cell<'a> {
    /// SQL's NULL.
    Null,
    /// An integer, a boolean, a date in days, or a time in microseconds.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// Text, or a value that Arrow parses from text, such as a decimal or an interval.
    Text(Cow<'a, str>),
    /// Binary data.
    Bytes(&'a [u8]),
    /// The items of an array.
    List(Vec<Cell<'a>>),
}

impl Cell<'_> {
    /// Returns a date or a timestamp. An infinite value becomes an end of `range`, and any other must lie within it.
    fn temporal(value: i64, is_infinite: bool, range: RangeInclusive<i64>) -> Result<Self, &'static str> {
        if !is_infinite && !range.contains(&value) {
            return Err("a date is outside the years 1 to 9999");
        }
        Ok(Self::Integer(value.clamp(*range.start(), *range.end())))
    }
}

/// Decodes Postgres' binary format.
impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(pg_type: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *pg_type {
            _ if matches!(pg_type.kind(), Kind::Array(_)) => Self::List(Vec::from_sql(pg_type, raw)?),
            Type::BOOL => Self::Integer(bool::from_sql(pg_type, raw)?.into()),
            Type::INT2 => Self::Integer(i16::from_sql(pg_type, raw)?.into()),
            Type::INT4 | Type::OID => Self::Integer(i32::from_sql(pg_type, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(pg_type, raw)?),
            Type::TIME => match i64::from_sql(pg_type, raw)? {
                MICROS_PER_DAY => return Err("the time 24:00:00 is past the end of a day".into()),
                micros => Self::Integer(micros),
            },
            Type::FLOAT4 => Self::Float(f32::from_sql(pg_type, raw)?.into()),
            Type::FLOAT8 => Self::Float(f64::from_sql(pg_type, raw)?),
            Type::DATE => {
                let days = i32::from_sql(pg_type, raw)?;
                let is_infinite = matches!(days, i32::MIN | i32::MAX);
                Self::temporal(i64::from(days) + POSTGRES_EPOCH_DAYS, is_infinite, VALID_DAYS)?
            }
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                let micros = i64::from_sql(pg_type, raw)?;
                let is_infinite = matches!(micros, i64::MIN | i64::MAX);
                let range = VALID_DAYS.start() * MICROS_PER_DAY..=(VALID_DAYS.end() + 1) * MICROS_PER_DAY - 1;
                Self::temporal(micros.saturating_add(POSTGRES_EPOCH_DAYS * MICROS_PER_DAY), is_infinite, range)?
            }
            Type::INTERVAL if raw.len() == 16 => {
                let micros = i64::from_sql(pg_type, &raw[..8])?;
                let days = i32::from_sql(pg_type, &raw[8..12])?;
                let months = i32::from_sql(pg_type, &raw[12..])?;
                Self::Text(format!("{months} months {days} days {micros} microseconds").into())
            }
            Type::NUMERIC => Self::Text(decode_numeric(raw)?.into()),
            Type::UUID => Self::Text(uuid::Uuid::from_slice(raw)?.to_string().into()),
            Type::BYTEA => Self::Bytes(raw),
            // The first byte is the version of the format.
            Type::JSONB => Self::Text(str::from_utf8(raw.get(1..).unwrap_or_default())?.into()),
            _ => Self::Text(str::from_utf8(raw)?.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Builds an array from the cells of one column.
pub struct ColumnBuilder(Builder);

enum Builder {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(StringBuilder),
    Bytes(BinaryBuilder),
    /// `lengths` has an entry for each list, which is `None` for NULL.
    Lists {
        lengths: Vec<Option<usize>>,
        items: Box<ColumnBuilder>,
    },
}

impl ColumnBuilder {
    /// Returns a builder for `Int64`, `Float64`, `Binary` or a list. For any other type it builds text.
    pub fn new(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::List(item) => {
                Builder::Lists { lengths: Vec::new(), items: Box::new(Self::new(item.data_type())) }
            }
            DataType::Int64 => Builder::Integers(Int64Builder::new()),
            DataType::Float64 => Builder::Floats(Float64Builder::new()),
            DataType::Binary => Builder::Bytes(BinaryBuilder::new()),
            _ => Builder::Texts(StringBuilder::new()),
        })
    }

    /// Appends a cell, and returns its approximate size in bytes.
    pub fn push(&mut self, cell: &Cell) -> Result<usize> {
        use Builder::{Bytes, Floats, Integers, Lists, Texts};
        match (&mut self.0, cell) {
            (Integers(builder), Cell::Null) => builder.append_null(),
            (Floats(builder), Cell::Null) => builder.append_null(),
            (Texts(builder), Cell::Null) => builder.append_null(),
            (Bytes(builder), Cell::Null) => builder.append_null(),
            (Lists { lengths, .. }, Cell::Null) => lengths.push(None),
            (Integers(builder), &Cell::Integer(number)) => builder.append_value(number),
            (Floats(builder), &Cell::Integer(number)) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
                builder.append_value(number as f64);
            }
            (Floats(builder), &Cell::Float(number)) => builder.append_value(number),
            (Texts(builder), Cell::Integer(number)) => builder.append_value(number.to_string()),
            (Texts(builder), Cell::Float(number)) => builder.append_value(number.to_string()),
            (Texts(builder), Cell::Text(text)) => builder.append_value(text),
            (Bytes(builder), Cell::Text(text)) => builder.append_value(text.as_bytes()),
            (Bytes(builder), Cell::Bytes(bytes)) => builder.append_value(bytes),
            (Lists { lengths, items }, Cell::List(list)) => {
                lengths.push(Some(list.len()));
                return list.iter().map(|item| items.push(item)).sum();
            }
            (_, Cell::Text(text)) => return exec_err!("it holds the text '{text:.80}'"),
            (_, Cell::Integer(number)) => return exec_err!("it holds {number}"),
            (_, Cell::Float(number)) => return exec_err!("it holds {number}"),
            _ => return exec_err!("it holds bytes"),
        }
        Ok(match cell {
            Cell::Text(text) => text.len(),
            Cell::Bytes(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        })
    }

    /// Returns the cells as an array, and empties the builder.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match &mut self.0 {
            Builder::Integers(builder) => Arc::new(builder.finish()),
            Builder::Floats(builder) => Arc::new(builder.finish()),
            Builder::Texts(builder) => Arc::new(builder.finish()),
            Builder::Bytes(builder) => Arc::new(builder.finish()),
            Builder::Lists { lengths, items } => {
                let (lengths, items) = (std::mem::take(lengths), items.finish()?);
                let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
                let validity = lengths.iter().map(Option::is_some).collect();
                let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(field, offsets, items, Some(validity))?)
            }
        })
    }
}
