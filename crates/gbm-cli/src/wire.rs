//! Arrow's values in Postgres' types, for a client of the server. An attached database shares the types.

use std::sync::Arc;

use arrow_pg::encoder::{Encoder, encode_value};
use datafusion::arrow::array::{Array, ArrayRef, LargeStringBuilder, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use pgwire::api::Type;
use pgwire::api::results::{FieldFormat, FieldInfo};

use crate::cells::strict_cast;

/// The one type among its kin that Postgres has a match for. Structs, maps and lists of more than plain values stay.
pub fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => plain_type(values),
        RunEndEncoded(_, values) => plain_type(values.data_type()),
        Int8 | UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        Float16 => Float32,
        &Decimal32(precision, scale) | &Decimal64(precision, scale) => Decimal128(precision, scale),
        Null | Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary | FixedSizeBinary(_) => BinaryView,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item)
            if !item.data_type().is_nested() =>
        {
            DataType::new_list(plain_type(item.data_type()), true)
        }
        other => other.clone(),
    }
}

/// What Postgres has no type for is JSON, which keeps the names of a struct's fields.
pub fn postgres_type(data_type: &DataType) -> Type {
    match plain_type(data_type) {
        DataType::List(item) if item.data_type().is_nested() => Type::JSON,
        DataType::List(item) => arrow_pg::datatypes::into_pg_type(&DataType::List(item)).unwrap_or(Type::JSON),
        DataType::Decimal256(..) => Type::NUMERIC,
        plain if plain.is_nested() => Type::JSON,
        plain => arrow_pg::datatypes::into_pg_type(&plain).unwrap_or(Type::JSON),
    }
}

pub fn column(name: &str, data_type: &DataType, is_binary: bool) -> FieldInfo {
    let format = if is_binary { FieldFormat::Binary } else { FieldFormat::Text };
    FieldInfo::new(name.into(), None, None, postgres_type(data_type), format)
}

pub fn json(values: &ArrayRef) -> Result<ArrayRef> {
    let (field, options) = (
        Arc::new(Field::new("", values.data_type().clone(), true)),
        EncoderOptions::default().with_explicit_nulls(true),
    );
    let (mut encoder, mut texts, mut text) =
        (make_encoder(&field, values, &options)?, LargeStringBuilder::new(), Vec::new());
    for row in 0..values.len() {
        text.clear();
        if !encoder.is_null(row) {
            encoder.encode(row, &mut text);
        }
        texts.append_option(Some(String::from_utf8_lossy(&text)).filter(|text| !text.is_empty()));
    }
    strict_cast(&texts.finish(), &DataType::Utf8View)
}

/// Timestamps as text. The encoder would drop the minutes of an offset such as India's.
fn in_zone(times: &ArrayRef, zone: &str) -> Result<ArrayRef> {
    let times = strict_cast(times, &DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())))?;
    let formatter =
        ArrayFormatter::try_new(&times, &FormatOptions::new().with_timestamp_tz_format(Some("%F %T%.f%::z")))?;
    let text = |row| {
        Ok(Some(formatter.value(row).try_to_string()?.trim_end_matches(":00").to_owned())
            .filter(|_| times.is_valid(row)))
    };
    Ok(Arc::new((0..times.len()).map(text).collect::<Result<StringArray>>()?))
}

/// A batch that is ready to be sent row by row.
pub struct Rows<'a> {
    count: usize,
    columns: Vec<(ArrayRef, Field, &'a FieldInfo)>,
}

impl<'a> Rows<'a> {
    /// Timestamps that have a zone are shown in `zone`.
    pub fn new(batch: &RecordBatch, columns: &'a [FieldInfo], zone: &str) -> Result<Self> {
        let prepare = |(values, column): (&ArrayRef, &'a FieldInfo)| {
            let values = match plain_type(values.data_type()) {
                _ if column.datatype() == &Type::JSON => json(values)?,
                // The encoder's own decimals have at most 28 digits.
                plain if plain.is_decimal() && column.format() == FieldFormat::Text => {
                    strict_cast(values, &DataType::Utf8View)?
                }
                DataType::Timestamp(_, Some(_)) if column.format() == FieldFormat::Text => in_zone(values, zone)?,
                plain => strict_cast(values, &plain)?,
            };
            Ok((values.clone(), Field::new("", values.data_type().clone(), true), column))
        };
        Ok(Self {
            count: batch.num_rows(),
            columns: batch.columns().iter().zip(columns).map(prepare).collect::<Result<_>>()?,
        })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn encode<E: Encoder>(&self, row: usize, encoder: &mut E) -> Result<E::Item> {
        for (values, field, column) in &self.columns {
            // The encoder does not look for NULL in every type.
            let encoded = match values.is_null(row) {
                true => encoder.encode_field(&None::<&str>, column),
                false => encode_value(encoder, values, row, field, column),
            };
            encoded.map_err(|error| exec_datafusion_err!("cannot send the column {}: {error}", column.name()))?;
        }
        Ok(encoder.take_row())
    }
}
