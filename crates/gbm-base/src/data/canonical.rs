//! Serialises a value to bytes that depend only on the value, and not on its Arrow type.
//!
//! The function `hash` hashes these bytes, so the encoding must never change. Each value starts with a tag byte for
//! its kind. All numbers are little-endian.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, downcast_dictionary_array, downcast_run_array};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::array_access::list_items_at;
use super::number::{decimal_to_f64, long_decimal_to_f64};

/// The tag of NULL and NaN. No bytes follow it.
pub const NULL_TAG: u8 = 0;
/// A 16-byte integer follows this tag.
const INTEGER: u8 = 1;
/// An 8-byte float follows this tag.
const FLOAT: u8 = 2;
// An 8-byte length follows each of these four tags, and then the bytes, items or fields.
const TEXT: u8 = 3;
const BINARY: u8 = 4;
const LIST: u8 = 5;
const STRUCT: u8 = 6;
// A 16-byte number of nanoseconds follows each of these three tags.
const TIMESTAMP: u8 = 7;
const TIME: u8 = 8;
const DURATION: u8 = 9;
/// The months of an interval follow this tag as a 16-byte integer, and then the rest of the interval as a duration.
const MONTHS: u8 = 10;

// The units of time, in nanoseconds.
const MICROSECOND: i128 = 1_000;
const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// A function that appends the bytes of the value at an index of one array.
pub type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Sync + 'a>;

/// Returns the writer for an array, or `None` if the array's type is a union or contains one.
pub fn writer(array: &dyn Array) -> Option<Writer<'_>> {
    let write_non_null = non_null_writer(array)?;
    let Some(nulls) = array.nulls() else { return Some(write_non_null) };
    Some(Box::new(
        move |index, out| if nulls.is_valid(index) { write_non_null(index, out) } else { out.push(NULL_TAG) },
    ))
}

/// Returns a writer that ignores the array's null buffer.
fn non_null_writer(array: &dyn Array) -> Option<Writer<'_>> {
    use TimeUnit::*;
    macro_rules! integer_writer {
        ($type:ty, $tag:expr, $factor:expr) => {
            primitive_writer::<$type>(array, |value, out| write_integer($tag, i128::from(value) * $factor, out))
        };
    }
    macro_rules! bytes_writer {
        ($tag:expr, $values:expr) => {{
            let values = $values;
            Box::new(move |index, out| {
                let bytes: &[u8] = values.value(index).as_ref();
                write_length($tag, bytes.len(), out);
                out.extend_from_slice(bytes);
            })
        }};
    }
    Some(match array.data_type() {
        DataType::Null => Box::new(|_, out| out.push(NULL_TAG)),
        DataType::Boolean => Box::new(|index, out| write_integer(INTEGER, array.as_boolean().value(index).into(), out)),
        DataType::Int8 => integer_writer!(Int8Type, INTEGER, 1),
        DataType::Int16 => integer_writer!(Int16Type, INTEGER, 1),
        DataType::Int32 => integer_writer!(Int32Type, INTEGER, 1),
        DataType::Int64 => integer_writer!(Int64Type, INTEGER, 1),
        DataType::UInt8 => integer_writer!(UInt8Type, INTEGER, 1),
        DataType::UInt16 => integer_writer!(UInt16Type, INTEGER, 1),
        DataType::UInt32 => integer_writer!(UInt32Type, INTEGER, 1),
        DataType::UInt64 => integer_writer!(UInt64Type, INTEGER, 1),
        DataType::Float16 => primitive_writer::<Float16Type>(array, |value, out| write_float(value.to_f64(), out)),
        DataType::Float32 => primitive_writer::<Float32Type>(array, |value, out| write_float(value.into(), out)),
        DataType::Float64 => primitive_writer::<Float64Type>(array, write_float),
        &DataType::Decimal32(_, scale) => {
            primitive_writer::<Decimal32Type>(array, move |v, out| write_decimal(v.into(), scale, out))
        }
        &DataType::Decimal64(_, scale) => {
            primitive_writer::<Decimal64Type>(array, move |v, out| write_decimal(v.into(), scale, out))
        }
        &DataType::Decimal128(_, scale) => {
            primitive_writer::<Decimal128Type>(array, move |v, out| write_decimal(v, scale, out))
        }
        &DataType::Decimal256(_, scale) => {
            primitive_writer::<Decimal256Type>(array, move |v, out| write_wide_decimal(v, scale, out))
        }
        DataType::Date32 => integer_writer!(Date32Type, TIMESTAMP, DAY),
        DataType::Date64 => integer_writer!(Date64Type, TIMESTAMP, MILLISECOND),
        DataType::Timestamp(Second, _) => integer_writer!(TimestampSecondType, TIMESTAMP, SECOND),
        DataType::Timestamp(Millisecond, _) => integer_writer!(TimestampMillisecondType, TIMESTAMP, MILLISECOND),
        DataType::Timestamp(Microsecond, _) => integer_writer!(TimestampMicrosecondType, TIMESTAMP, MICROSECOND),
        DataType::Timestamp(Nanosecond, _) => integer_writer!(TimestampNanosecondType, TIMESTAMP, 1),
        DataType::Time32(Second) => integer_writer!(Time32SecondType, TIME, SECOND),
        DataType::Time32(_) => integer_writer!(Time32MillisecondType, TIME, MILLISECOND),
        DataType::Time64(Microsecond) => integer_writer!(Time64MicrosecondType, TIME, MICROSECOND),
        DataType::Time64(_) => integer_writer!(Time64NanosecondType, TIME, 1),
        DataType::Duration(Second) => integer_writer!(DurationSecondType, DURATION, SECOND),
        DataType::Duration(Millisecond) => integer_writer!(DurationMillisecondType, DURATION, MILLISECOND),
        DataType::Duration(Microsecond) => integer_writer!(DurationMicrosecondType, DURATION, MICROSECOND),
        DataType::Duration(Nanosecond) => integer_writer!(DurationNanosecondType, DURATION, 1),
        DataType::Interval(IntervalUnit::YearMonth) => {
            primitive_writer::<IntervalYearMonthType>(array, |months, out| write_interval(months, 0, 0, out))
        }
        DataType::Interval(IntervalUnit::DayTime) => primitive_writer::<IntervalDayTimeType>(array, |value, out| {
            write_interval(0, value.days, i64::from(value.milliseconds) * 1_000_000, out);
        }),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            primitive_writer::<IntervalMonthDayNanoType>(array, |value, out| {
                write_interval(value.months, value.days, value.nanoseconds, out);
            })
        }
        DataType::Utf8 => bytes_writer!(TEXT, array.as_string::<i32>()),
        DataType::LargeUtf8 => bytes_writer!(TEXT, array.as_string::<i64>()),
        DataType::Utf8View => bytes_writer!(TEXT, array.as_string_view()),
        DataType::Binary => bytes_writer!(BINARY, array.as_binary::<i32>()),
        DataType::LargeBinary => bytes_writer!(BINARY, array.as_binary::<i64>()),
        DataType::BinaryView => bytes_writer!(BINARY, array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes_writer!(BINARY, array.as_fixed_size_binary()),
        _ => return nested_writer(array),
    })
}

/// Like [`non_null_writer`], for structs, maps, lists, dictionaries and run-end encoded arrays.
fn nested_writer(array: &dyn Array) -> Option<Writer<'_>> {
    fn list_writer<'a>(
        write_item: Writer<'a>,
        item_range: impl Fn(usize) -> std::ops::Range<usize> + Sync + 'a,
    ) -> Writer<'a> {
        Box::new(move |index, out| {
            write_length(LIST, item_range(index).len(), out);
            item_range(index).for_each(|index| write_item(index, out));
        })
    }
    Some(match array.data_type() {
        _ if array.is_empty() => Box::new(|_, _| {}),
        DataType::Struct(_) => {
            let fields: Vec<_> =
                array.as_struct().columns().iter().map(|field| writer(field)).collect::<Option<_>>()?;
            Box::new(move |index, out| {
                write_length(STRUCT, fields.len(), out);
                fields.iter().for_each(|field| field(index, out));
            })
        }
        DataType::Map(..) => {
            let offsets = array.as_map().offsets();
            list_writer(writer(array.as_map().entries())?, |index| offsets[index] as usize..offsets[index + 1] as usize)
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => {
                let value = writer(array.values())?;
                Box::new(move |index, out| value(array.keys().value(index).as_usize(), out))
            },
            _ => return None,
        },
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => {
                let value = writer(array.values())?;
                Box::new(move |index, out| value(array.get_physical_index(index), out))
            },
            _ => return None,
        },
        _ => {
            let (items, _) = list_items_at(array, 0)?;
            list_writer(writer(items)?, |index| list_items_at(array, index).map_or(0..0, |(_, range)| range))
        }
    })
}

fn primitive_writer<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Sync + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |index, out| write(values[index], out))
}

fn write_integer(tag: u8, integer: i128, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&integer.to_le_bytes());
}

fn write_length(tag: u8, count: usize, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&(count as u64).to_le_bytes());
}

/// Writes a float. A whole number that fits in a signed or unsigned 128-bit integer is written as an integer.
fn write_float(number: f64, out: &mut Vec<u8>) {
    if number.is_nan() {
        out.push(NULL_TAG);
    } else if number.fract() == 0.0 && (i128::MIN as f64..u128::MAX as f64).contains(&number) {
        write_integer(INTEGER, if number < 0.0 { number as i128 } else { number as u128 as i128 }, out);
    } else {
        out.push(FLOAT);
        out.extend_from_slice(&number.to_le_bytes());
    }
}

/// Writes a decimal as an integer if it is a whole number, and otherwise as the nearest float.
fn write_decimal(digits: i128, scale: i8, out: &mut Vec<u8>) {
    match u32::try_from(scale).ok().and_then(|scale| 10_i128.checked_pow(scale)) {
        Some(unit) if digits % unit == 0 => write_integer(INTEGER, digits / unit, out),
        Some(_) => write_float(decimal_to_f64(digits, scale), out),
        None => write_wide_decimal(i256::from_i128(digits), scale, out),
    }
}

/// Like [`write_decimal`], for 256-bit digits and any scale.
fn write_wide_decimal(digits: i256, scale: i8, out: &mut Vec<u8>) {
    let unit = i256::from_i128(10).checked_pow(scale.unsigned_abs().into());
    let whole = unit.and_then(|unit| match scale {
        ..0 => digits.checked_mul(unit),
        _ => (digits % unit == i256::ZERO).then(|| digits / unit),
    });
    let fits_in_128_bits = |whole: &i256| whole.to_i128().is_some() || whole.to_parts().1 == 0;
    match whole.filter(fits_in_128_bits) {
        Some(whole) => write_integer(INTEGER, whole.as_i128(), out),
        None => write_float(long_decimal_to_f64(digits, scale), out),
    }
}

/// Writes an interval. An interval without months has the same bytes as the equal duration.
fn write_interval(months: i32, days: i32, nanoseconds: i64, out: &mut Vec<u8>) {
    if months != 0 {
        write_integer(MONTHS, months.into(), out);
    }
    write_integer(DURATION, i128::from(days) * DAY + i128::from(nanoseconds), out);
}
