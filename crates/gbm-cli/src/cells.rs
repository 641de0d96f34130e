//! Single values as databases and clients send them, on their way into Arrow arrays.

use std::borrow::Cow;
use std::error::Error;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryBuilder, Float64Builder, Int64Builder, ListArray, StringBuilder,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::exec_err;
use datafusion::error::Result;
use tokio_postgres::types::{FromSql, Kind, Type};

/// The days from 1970 to 2000, from which Postgres counts.
const POSTGRES_EPOCH: i64 = 10_957;
/// The days of the years 1 to 9999, whose ends stand for Postgres' infinities.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
const DAY: i64 = 86_400_000_000;

#[derive(Debug)]
pub enum Cell<'a> {
    Null,
    /// Also a boolean, a date in days, or a time in microseconds.
    Integer(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    List(Vec<Cell<'a>>),
}

impl Cell<'_> {
    /// A date or a timestamp, which must lie in the `range` unless it is infinite.
    fn moment(value: i64, is_infinite: bool, range: RangeInclusive<i64>) -> Result<Self, &'static str> {
        if !is_infinite && !range.contains(&value) {
            return Err("a date is outside the years 1 to 9999");
        }
        Ok(Self::Integer(value.clamp(*range.start(), *range.end())))
    }
}

/// Postgres' binary format.
impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(match *kind {
            _ if matches!(kind.kind(), Kind::Array(_)) => Self::List(Vec::from_sql(kind, raw)?),
            Type::BOOL => Self::Integer(bool::from_sql(kind, raw)?.into()),
            Type::INT2 => Self::Integer(i16::from_sql(kind, raw)?.into()),
            Type::INT4 | Type::OID => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::TIME => match i64::from_sql(kind, raw)? {
                DAY => return Err("the time 24:00:00 is past the end of a day".into()),
                micros => Self::Integer(micros),
            },
            Type::FLOAT4 => Self::Float(f32::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => Self::Float(f64::from_sql(kind, raw)?),
            Type::DATE => {
                let days = i32::from_sql(kind, raw)?;
                Self::moment(i64::from(days) + POSTGRES_EPOCH, matches!(days, i32::MIN | i32::MAX), DAYS)?
            }
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                let micros = i64::from_sql(kind, raw)?;
                let range = DAYS.start() * DAY..=(DAYS.end() + 1) * DAY - 1;
                Self::moment(micros.saturating_add(POSTGRES_EPOCH * DAY), matches!(micros, i64::MIN | i64::MAX), range)?
            }
            Type::INTERVAL if raw.len() == 16 => {
                let (micros, days, months) = (
                    i64::from_sql(kind, &raw[..8])?,
                    i32::from_sql(kind, &raw[8..12])?,
                    i32::from_sql(kind, &raw[12..])?,
                );
                Self::Text(format!("{months} months {days} days {micros} microseconds").into())
            }
            Type::NUMERIC => Self::Text(rust_decimal::Decimal::from_sql(kind, raw)?.to_string().into()),
            Type::UUID => Self::Text(uuid::Uuid::from_slice(raw)?.to_string().into()),
            Type::BYTEA => Self::Bytes(raw),
            // A version comes first.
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

/// The cells of one column so far.
pub enum Cells {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(StringBuilder),
    Bytes(BinaryBuilder),
    /// Each list's length, and all their items.
    Lists(Vec<Option<usize>>, Box<Cells>),
}

impl Cells {
    pub fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::List(item) => Self::Lists(Vec::new(), Box::new(Self::new(item.data_type()))),
            DataType::Int64 => Self::Integers(Int64Builder::new()),
            DataType::Float64 => Self::Floats(Float64Builder::new()),
            DataType::Binary => Self::Bytes(BinaryBuilder::new()),
            _ => Self::Texts(StringBuilder::new()),
        }
    }

    /// Gives roughly the bytes that it has added.
    pub fn push(&mut self, cell: &Cell) -> Result<usize> {
        match (self, cell) {
            (Self::Integers(all), Cell::Null) => all.append_null(),
            (Self::Floats(all), Cell::Null) => all.append_null(),
            (Self::Texts(all), Cell::Null) => all.append_null(),
            (Self::Bytes(all), Cell::Null) => all.append_null(),
            (Self::Lists(lengths, _), Cell::Null) => lengths.push(None),
            (Self::Integers(all), &Cell::Integer(number)) => all.append_value(number),
            (Self::Floats(all), &Cell::Integer(number)) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
                all.append_value(number as f64);
            }
            (Self::Floats(all), &Cell::Float(number)) => all.append_value(number),
            (Self::Texts(all), Cell::Integer(number)) => all.append_value(number.to_string()),
            (Self::Texts(all), Cell::Float(number)) => all.append_value(number.to_string()),
            (Self::Texts(all), Cell::Text(text)) => all.append_value(text),
            (Self::Bytes(all), Cell::Text(text)) => all.append_value(text.as_bytes()),
            (Self::Bytes(all), Cell::Bytes(bytes)) => all.append_value(bytes),
            (Self::Lists(lengths, all), Cell::List(items)) => {
                lengths.push(Some(items.len()));
                return items.iter().map(|item| all.push(item)).sum();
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

    /// Takes them out, cast to a type.
    pub fn finish(&mut self, data_type: &DataType) -> Result<ArrayRef> {
        strict_cast(&self.take()?, data_type)
    }

    /// Takes them out, in the type in which they came.
    pub fn take(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Integers(all) => Arc::new(all.finish()),
            Self::Floats(all) => Arc::new(all.finish()),
            Self::Texts(all) => Arc::new(all.finish()),
            Self::Bytes(all) => Arc::new(all.finish()),
            Self::Lists(lengths, all) => {
                let (lengths, items) = (std::mem::take(lengths), all.take()?);
                let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
                let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(
                    field,
                    offsets,
                    items,
                    Some(lengths.iter().map(Option::is_some).collect()),
                )?)
            }
        })
    }
}

/// A value that does not fit is an error, where Arrow's plain cast would make it NULL.
pub fn strict_cast(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })?)
}
