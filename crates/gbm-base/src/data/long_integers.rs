//! Guards ids that are too long for a Float64. Numbers are compared as Float64, which would merge such ids.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type, Int64Type, UInt64Type};
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::{Categories, MISSING, Rows, Source};
use crate::{Result, error};

/// Every integer below this is a Float64.
const MAX_EXACT: f64 = (1_u64 << 53) as f64;

/// Fails if two different integers on `rows` became one of the `categories`. `codes` has each row's category.
pub fn check_long_integers(
    source: &Source,
    role: &str,
    rows: &Rows,
    categories: &Categories,
    codes: &[u32],
) -> Result<()> {
    let Categories::Numbers(values) = categories else { return Ok(()) };
    if values.iter().all(|value| value.abs() < MAX_EXACT) {
        return Ok(());
    }
    let (mut integer_of_code, mut codes, mut merged) = (HashMap::default(), codes.iter(), None);
    source.column.each(rows, |array, place| {
        if let Some(&code) = codes.next().filter(|&&code| code != MISSING)
            && let Some(integer) = integer_at(array, place)
        {
            let first = *integer_of_code.entry(code).or_insert(integer);
            merged = merged.or((first != integer).then_some((first, integer)));
        }
    });
    merged.map_or(Ok(()), |(first, second)| {
        let name = &source.name;
        Err(error!(
            Data,
            "{role} '{name}' holds {first} and {second}, which have too many digits to be told apart as numbers. \
             Cast it to text."
        ))
    })
}

/// `None` unless the array's type holds integers of 64 bits or more.
fn integer_at(array: &dyn Array, place: usize) -> Option<i128> {
    match array.data_type() {
        DataType::Int64 => Some(array.as_primitive::<Int64Type>().value(place).into()),
        DataType::UInt64 => Some(array.as_primitive::<UInt64Type>().value(place).into()),
        DataType::Decimal64(_, 0) => Some(array.as_primitive::<Decimal64Type>().value(place).into()),
        DataType::Decimal128(_, 0) => Some(array.as_primitive::<Decimal128Type>().value(place)),
        _ => downcast_dictionary_array! {
            array => integer_at(array.values(), array.keys().value(place).as_usize()),
            _ => None,
        },
    }
}
