//! Any numeric or temporal array as `f64`.
//!
//! Decimals and times are rounded once from their exact value, so their scale or unit changes nothing.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, TimeUnit};

use super::Places;
use crate::numeric::simd::dispatch;

/// Writes the number at each place, or NaN. `position` picks one item of a fixed-size list.
pub(super) fn read(array: &dyn Array, position: Option<usize>, places: &Places, out: &mut [f64]) {
    use TimeUnit::*;
    macro_rules! convert {
        ($type:ty, $convert:expr) => {
            primitive::<$type>(array, places, out, $convert)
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
        &DataType::Decimal32(_, scale) => convert!(Decimal32Type, |v| decimal(v.into(), scale)),
        &DataType::Decimal64(_, scale) => convert!(Decimal64Type, |v| decimal(v.into(), scale)),
        &DataType::Decimal128(_, scale) => convert!(Decimal128Type, |v| decimal(v, scale)),
        &DataType::Decimal256(_, scale) => convert!(Decimal256Type, |v| match v.to_i128() {
            Some(digits) => decimal(digits, scale),
            None => long_decimal(v, scale),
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
            places.each(out, |place, slot| *slot = f64::from(u8::from(flags.value(place))));
        }
        DataType::FixedSizeList(_, width) => {
            let (items, width) = (array.as_fixed_size_list().values(), *width as usize);
            let item = |place: usize| place * width + position.unwrap_or(0);
            match items.as_primitive_opt::<Float32Type>().filter(|items| items.null_count() == 0) {
                Some(items) => places.each(out, |place, slot| *slot = f64::from(items.value(item(place))) + 0.0),
                None => places.each(out, |place, slot| *slot = one(items, None, item(place))),
            }
        }
        _ => downcast_dictionary_array! {
            array => places.each(out, |place, slot| {
                let key = array.keys().value(place).as_usize();
                let known = key < array.values().len();
                *slot = if known { one(array.values(), position, key) } else { f64::NAN };
            }),
            _ => out.fill(f64::NAN),
        },
    }
    places.mask(array, out, f64::NAN);
}

fn one(array: &dyn Array, position: Option<usize>, place: usize) -> f64 {
    let mut value = [0.0];
    read(array, position, &Places::single(place), &mut value);
    value[0]
}

fn primitive<T: ArrowPrimitiveType>(
    array: &dyn Array,
    places: &Places,
    out: &mut [f64],
    convert: impl Fn(T::Native) -> f64,
) {
    let values = array.as_primitive::<T>().values();
    dispatch(
        #[inline(always)]
        |_| places.map(values, out, convert),
    );
}

const MILLI: i64 = 1_000;
const MICRO: i64 = 1_000_000;
const NANO: i64 = 1_000_000_000;

/// Whole seconds and nanoseconds are the same integers from every unit.
fn seconds<const PER_SECOND: i64>(ticks: i64) -> f64 {
    let nanos = ticks % PER_SECOND * (NANO / PER_SECOND);
    (ticks / PER_SECOND) as f64 + nanos as f64 / NANO as f64
}

/// The float nearest to `digits / 10^scale`.
pub(super) fn decimal(mut digits: i128, mut scale: i8) -> f64 {
    const EXACT: u128 = 1 << 53;
    while digits.unsigned_abs() > EXACT && scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    if digits.unsigned_abs() <= EXACT && (0..=18).contains(&scale) {
        // Both operands are exact, so the division rounds once.
        digits as i64 as f64 / 10_i64.pow(scale as u32) as f64
    } else {
        long_decimal(digits, scale)
    }
}

#[cold]
pub(super) fn long_decimal(digits: impl Display, scale: i8) -> f64 {
    format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN)
}
