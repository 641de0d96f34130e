//! Writes a value as bytes that depend on nothing but the value. `hash` is made of them, so they never change.
//!
//! A tag for the kind of value comes first. Integers are little-endian.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, downcast_dictionary_array, downcast_run_array};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::number::{decimal, long_decimal};
use super::terms::items_at;

/// NULL and NaN. Nothing follows.
pub const NOTHING: u8 = 0;
/// 16 bytes follow, as they do for the times, which are in nanoseconds.
const INTEGER: u8 = 1;
const FLOAT: u8 = 2;
/// The length follows in 8 bytes, and then the bytes or the items.
const TEXT: u8 = 3;
const BINARY: u8 = 4;
const LIST: u8 = 5;
const STRUCT: u8 = 6;
const TIMESTAMP: u8 = 7;
const TIME: u8 = 8;
const DURATION: u8 = 9;
/// The months of an interval, as an integer's bytes. The rest follows as a duration.
const MONTHS: u8 = 10;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Appends the value at a place in an array.
pub type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Sync + 'a>;

/// `None` for a union, or what holds one.
pub fn writer(array: &dyn Array) -> Option<Writer<'_>> {
    let present = of_present(array)?;
    let Some(nulls) = array.nulls() else { return Some(present) };
    Some(Box::new(move |place, out| if nulls.is_valid(place) { present(place, out) } else { out.push(NOTHING) }))
}

fn of_present(array: &dyn Array) -> Option<Writer<'_>> {
    use TimeUnit::*;
    macro_rules! whole {
        ($type:ty, $tag:expr, $factor:expr) => {
            each::<$type>(array, |value, out| tagged($tag, i128::from(value) * $factor, out))
        };
    }
    macro_rules! bytes {
        ($tag:expr, $values:expr) => {{
            let values = $values;
            Box::new(move |place, out| {
                let bytes: &[u8] = values.value(place).as_ref();
                counted($tag, bytes.len(), out);
                out.extend_from_slice(bytes);
            })
        }};
    }
    Some(match array.data_type() {
        DataType::Null => Box::new(|_, out| out.push(NOTHING)),
        DataType::Boolean => Box::new(|place, out| tagged(INTEGER, array.as_boolean().value(place).into(), out)),
        DataType::Int8 => whole!(Int8Type, INTEGER, 1),
        DataType::Int16 => whole!(Int16Type, INTEGER, 1),
        DataType::Int32 => whole!(Int32Type, INTEGER, 1),
        DataType::Int64 => whole!(Int64Type, INTEGER, 1),
        DataType::UInt8 => whole!(UInt8Type, INTEGER, 1),
        DataType::UInt16 => whole!(UInt16Type, INTEGER, 1),
        DataType::UInt32 => whole!(UInt32Type, INTEGER, 1),
        DataType::UInt64 => whole!(UInt64Type, INTEGER, 1),
        DataType::Float16 => each::<Float16Type>(array, |value, out| float(value.to_f64(), out)),
        DataType::Float32 => each::<Float32Type>(array, |value, out| float(value.into(), out)),
        DataType::Float64 => each::<Float64Type>(array, float),
        &DataType::Decimal32(_, scale) => each::<Decimal32Type>(array, move |v, out| scaled(v.into(), scale, out)),
        &DataType::Decimal64(_, scale) => each::<Decimal64Type>(array, move |v, out| scaled(v.into(), scale, out)),
        &DataType::Decimal128(_, scale) => each::<Decimal128Type>(array, move |v, out| scaled(v, scale, out)),
        &DataType::Decimal256(_, scale) => each::<Decimal256Type>(array, move |v, out| wide(v, scale, out)),
        DataType::Date32 => whole!(Date32Type, TIMESTAMP, DAY),
        DataType::Date64 => whole!(Date64Type, TIMESTAMP, 1_000_000),
        DataType::Timestamp(Second, _) => whole!(TimestampSecondType, TIMESTAMP, SECOND),
        DataType::Timestamp(Millisecond, _) => whole!(TimestampMillisecondType, TIMESTAMP, 1_000_000),
        DataType::Timestamp(Microsecond, _) => whole!(TimestampMicrosecondType, TIMESTAMP, 1_000),
        DataType::Timestamp(Nanosecond, _) => whole!(TimestampNanosecondType, TIMESTAMP, 1),
        DataType::Time32(Second) => whole!(Time32SecondType, TIME, SECOND),
        DataType::Time32(_) => whole!(Time32MillisecondType, TIME, 1_000_000),
        DataType::Time64(Microsecond) => whole!(Time64MicrosecondType, TIME, 1_000),
        DataType::Time64(_) => whole!(Time64NanosecondType, TIME, 1),
        DataType::Duration(Second) => whole!(DurationSecondType, DURATION, SECOND),
        DataType::Duration(Millisecond) => whole!(DurationMillisecondType, DURATION, 1_000_000),
        DataType::Duration(Microsecond) => whole!(DurationMicrosecondType, DURATION, 1_000),
        DataType::Duration(Nanosecond) => whole!(DurationNanosecondType, DURATION, 1),
        DataType::Interval(IntervalUnit::YearMonth) => {
            each::<IntervalYearMonthType>(array, |months, out| interval(months, 0, 0, out))
        }
        DataType::Interval(IntervalUnit::DayTime) => each::<IntervalDayTimeType>(array, |value, out| {
            interval(0, value.days, i64::from(value.milliseconds) * 1_000_000, out);
        }),
        DataType::Interval(IntervalUnit::MonthDayNano) => each::<IntervalMonthDayNanoType>(array, |value, out| {
            interval(value.months, value.days, value.nanoseconds, out);
        }),
        DataType::Utf8 => bytes!(TEXT, array.as_string::<i32>()),
        DataType::LargeUtf8 => bytes!(TEXT, array.as_string::<i64>()),
        DataType::Utf8View => bytes!(TEXT, array.as_string_view()),
        DataType::Binary => bytes!(BINARY, array.as_binary::<i32>()),
        DataType::LargeBinary => bytes!(BINARY, array.as_binary::<i64>()),
        DataType::BinaryView => bytes!(BINARY, array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes!(BINARY, array.as_fixed_size_binary()),
        _ => return of_nested(array),
    })
}

fn of_nested(array: &dyn Array) -> Option<Writer<'_>> {
    fn list<'a>(item: Writer<'a>, places: impl Fn(usize) -> std::ops::Range<usize> + Sync + 'a) -> Writer<'a> {
        Box::new(move |place, out| {
            counted(LIST, places(place).len(), out);
            places(place).for_each(|place| item(place, out));
        })
    }
    Some(match array.data_type() {
        _ if array.is_empty() => Box::new(|_, _| {}),
        DataType::Struct(_) => {
            let fields: Vec<_> =
                array.as_struct().columns().iter().map(|field| writer(field)).collect::<Option<_>>()?;
            Box::new(move |place, out| {
                counted(STRUCT, fields.len(), out);
                fields.iter().for_each(|field| field(place, out));
            })
        }
        DataType::Map(..) => {
            let offsets = array.as_map().offsets();
            list(writer(array.as_map().entries())?, |place| offsets[place] as usize..offsets[place + 1] as usize)
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => {
                let value = writer(array.values())?;
                Box::new(move |place, out| value(array.keys().value(place).as_usize(), out))
            },
            _ => return None,
        },
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => {
                let value = writer(array.values())?;
                Box::new(move |place, out| value(array.get_physical_index(place), out))
            },
            _ => return None,
        },
        _ => list(writer(items_at(array, 0)?.0)?, |place| items_at(array, place).map_or(0..0, |items| items.1)),
    })
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Sync + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |place, out| write(values[place], out))
}

fn tagged(tag: u8, integer: i128, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&integer.to_le_bytes());
}

fn counted(tag: u8, count: usize, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&(count as u64).to_le_bytes());
}

/// A whole number that fits in 128 bits, signed or not, is an integer.
fn float(number: f64, out: &mut Vec<u8>) {
    if number.is_nan() {
        out.push(NOTHING);
    } else if number.fract() == 0.0 && (i128::MIN as f64..u128::MAX as f64).contains(&number) {
        tagged(INTEGER, if number < 0.0 { number as i128 } else { number as u128 as i128 }, out);
    } else {
        out.push(FLOAT);
        out.extend_from_slice(&number.to_le_bytes());
    }
}

/// A decimal is an integer if it can be, and otherwise the nearest float.
fn scaled(digits: i128, scale: i8, out: &mut Vec<u8>) {
    match u32::try_from(scale).ok().and_then(|scale| 10_i128.checked_pow(scale)) {
        Some(unit) if digits % unit == 0 => tagged(INTEGER, digits / unit, out),
        Some(_) => float(decimal(digits, scale), out),
        None => wide(i256::from_i128(digits), scale, out),
    }
}

fn wide(digits: i256, scale: i8, out: &mut Vec<u8>) {
    let unit = i256::from_i128(10).checked_pow(scale.unsigned_abs().into());
    let whole = unit.and_then(|unit| match scale {
        ..0 => digits.checked_mul(unit),
        _ => (digits % unit == i256::ZERO).then(|| digits / unit),
    });
    match whole.filter(|whole| whole.to_i128().is_some() || whole.to_parts().1 == 0) {
        Some(whole) => tagged(INTEGER, whole.as_i128(), out),
        None => float(long_decimal(digits, scale), out),
    }
}

/// One with no months is a duration.
fn interval(months: i32, days: i32, nanoseconds: i64, out: &mut Vec<u8>) {
    if months != 0 {
        tagged(MONTHS, months.into(), out);
    }
    tagged(DURATION, i128::from(days) * DAY + i128::from(nanoseconds), out);
}
