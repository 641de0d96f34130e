//! Reads any numeric or temporal array as `f64`.
//!
//! The result depends only on the value, and not on a decimal's scale or a time's unit.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, TimeUnit};

use super::ChunkRows;
use crate::numeric::simd::dispatch;

/// Writes the number on each of `rows` to `out`, with NaN for NULL. For a fixed-size list, `position` selects the item.
pub(super) fn read(array: &dyn Array, position: Option<usize>, rows: &ChunkRows, out: &mut [f64]) {
    use TimeUnit::*;
    macro_rules! convert {
        ($type:ty, $convert:expr) => {
            read_primitive::<$type>(array, rows, out, $convert)
        };
    }
    match array.data_type() {
        // Adding zero turns -0.0 into 0.0.
        DataType::Float64 => convert!(Float64Type, |v| v + 0.0),
        DataType::Float32 => convert!(Float32Type, |v| f64::from(v) + 0.0),
        DataType::Float16 => convert!(Float16Type, |v| v.to_f64() + 0.0),
        DataType::Int8 => convert!(Int8Type, f64::from),
        DataType::Int16 => convert!(Int16Type, f64::from),
        DataType::Int32 => convert!(Int32Type, f64::from),
        DataType::Int64 => convert!(Int64Type, |v| v as f64),
        DataType::UInt8 => convert!(UInt8Type, f64::from),
        DataType::UInt16 => convert!(UInt16Type, f64::from),
        DataType::UInt32 => convert!(UInt32Type, f64::from),
        DataType::UInt64 => convert!(UInt64Type, |v| v as f64),
        &DataType::Decimal32(_, scale) => convert!(Decimal32Type, |v| decimal_to_f64(v.into(), scale)),
        &DataType::Decimal64(_, scale) => convert!(Decimal64Type, |v| decimal_to_f64(v.into(), scale)),
        &DataType::Decimal128(_, scale) => convert!(Decimal128Type, |v| decimal_to_f64(v, scale)),
        &DataType::Decimal256(_, scale) => convert!(Decimal256Type, |v| match v.to_i128() {
            Some(digits) => decimal_to_f64(digits, scale),
            None => long_decimal_to_f64(v, scale),
        }),
        DataType::Date32 => convert!(Date32Type, |days| f64::from(days) * 86_400.0),
        DataType::Date64 => convert!(Date64Type, seconds::<MILLI>),
        DataType::Timestamp(Second, _) => convert!(TimestampSecondType, seconds::<1>),
        DataType::Timestamp(Millisecond, _) => convert!(TimestampMillisecondType, seconds::<MILLI>),
        DataType::Timestamp(Microsecond, _) => convert!(TimestampMicrosecondType, seconds::<MICRO>),
        DataType::Timestamp(Nanosecond, _) => convert!(TimestampNanosecondType, seconds::<NANO>),
        DataType::Time32(Second) => convert!(Time32SecondType, f64::from),
        DataType::Time32(_) => convert!(Time32MillisecondType, |v| seconds::<MILLI>(v.into())),
        DataType::Time64(Microsecond) => convert!(Time64MicrosecondType, seconds::<MICRO>),
        DataType::Time64(_) => convert!(Time64NanosecondType, seconds::<NANO>),
        DataType::Duration(Second) => convert!(DurationSecondType, seconds::<1>),
        DataType::Duration(Millisecond) => convert!(DurationMillisecondType, seconds::<MILLI>),
        DataType::Duration(Microsecond) => convert!(DurationMicrosecondType, seconds::<MICRO>),
        DataType::Duration(Nanosecond) => convert!(DurationNanosecondType, seconds::<NANO>),
        DataType::Boolean => {
            let flags = array.as_boolean().values();
            rows.for_each(out, |index, slot| *slot = f64::from(u8::from(flags.value(index))));
        }
        DataType::FixedSizeList(_, width) => {
            let (items, width) = (array.as_fixed_size_list().values(), *width as usize);
            let item_index = |index: usize| index * width + position.unwrap_or(0);
            match items.as_primitive_opt::<Float32Type>().filter(|items| items.null_count() == 0) {
                Some(items) => {
                    rows.for_each(out, |index, slot| *slot = f64::from(items.value(item_index(index))) + 0.0)
                }
                None => rows.for_each(out, |index, slot| *slot = read_one(items, None, item_index(index))),
            }
        }
        _ => downcast_dictionary_array! {
            array => rows.for_each(out, |index, slot| {
                let key = array.keys().value(index).as_usize();
                let is_valid_key = key < array.values().len();
                *slot = if is_valid_key { read_one(array.values(), position, key) } else { f64::NAN };
            }),
            _ => out.fill(f64::NAN),
        },
    }
    rows.fill_nulls(array, out, f64::NAN);
}

fn read_one(array: &dyn Array, position: Option<usize>, index: usize) -> f64 {
    let mut value = [0.0];
    read(array, position, &ChunkRows::single(index), &mut value);
    value[0]
}

fn read_primitive<T: ArrowPrimitiveType>(
    array: &dyn Array,
    rows: &ChunkRows,
    out: &mut [f64],
    convert: impl Fn(T::Native) -> f64,
) {
    let values = array.as_primitive::<T>().values();
    dispatch(
        #[inline(always)]
        |_| rows.map(values, out, convert),
    );
}

const MILLI: i64 = 1_000;
const MICRO: i64 = 1_000_000;
const NANO: i64 = 1_000_000_000;

/// Converts ticks to seconds. It first splits them into whole seconds and nanoseconds, which are the same integers for
/// every unit, so every unit rounds in the same way.
fn seconds<const PER_SECOND: i64>(ticks: i64) -> f64 {
    let nanos = ticks % PER_SECOND * (NANO / PER_SECOND);
    (ticks / PER_SECOND) as f64 + nanos as f64 / NANO as f64
}

/// Returns the float nearest to `digits / 10^scale`.
pub(super) fn decimal_to_f64(mut digits: i128, mut scale: i8) -> f64 {
    const MAX_EXACT: u128 = 1 << 53;
    while digits.unsigned_abs() > MAX_EXACT && scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    if digits.unsigned_abs() <= MAX_EXACT && (0..=18).contains(&scale) {
        // Both operands are exact, so the division rounds once.
        digits as i64 as f64 / 10_i64.pow(scale as u32) as f64
    } else {
        long_decimal_to_f64(digits, scale)
    }
}

/// Like [`decimal_to_f64`], for digits of any length. The standard parser rounds correctly, but it is slow.
#[cold]
pub(super) fn long_decimal_to_f64(digits: impl Display, scale: i8) -> f64 {
    format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN)
}
