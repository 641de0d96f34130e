//! Detects ids that are too long for a Float64. Numeric categories are compared as Float64, which would merge such ids.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type, Int64Type, UInt64Type};
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::{Categories, ColumnReader, MISSING_CODE, Rows};
use crate::{Result, error};

/// A Float64 represents every integer below this magnitude exactly.
const MAX_EXACT: f64 = (1_u64 << 53) as f64;

/// Fails if two different integers on `rows` were rounded to the same category.
/// `codes` holds the category code of each row, and `role` names the column's purpose in the error.
pub fn check_long_integers(
    reader: &ColumnReader,
    role: &str,
    rows: &Rows,
    categories: &Categories,
    codes: &[u32],
) -> Result<()> {
    let Categories::Numbers(values) = categories else { return Ok(()) };
    if values.iter().all(|value| value.abs() < MAX_EXACT) {
        return Ok(());
    }
    let (mut integer_of_code, mut codes, mut collision) = (HashMap::default(), codes.iter(), None);
    reader.column.for_each_row(rows, |array, index| {
        if let Some(&code) = codes.next().filter(|&&code| code != MISSING_CODE)
            && let Some(integer) = integer_at(array, index)
        {
            let first = *integer_of_code.entry(code).or_insert(integer);
            collision = collision.or((first != integer).then_some((first, integer)));
        }
    });
    collision.map_or(Ok(()), |(first, second)| {
        let name = &reader.name;
        Err(error!(
            Data,
            "{role} '{name}' holds {first} and {second}, which have too many digits to be told apart as numbers. \
             Cast it to text."
        ))
    })
}

/// Returns the exact integer at `index`, or `None` unless the array's type holds integers of 64 bits or more.
fn integer_at(array: &dyn Array, index: usize) -> Option<i128> {
    match array.data_type() {
        DataType::Int64 => Some(array.as_primitive::<Int64Type>().value(index).into()),
        DataType::UInt64 => Some(array.as_primitive::<UInt64Type>().value(index).into()),
        DataType::Decimal64(_, 0) => Some(array.as_primitive::<Decimal64Type>().value(index).into()),
        DataType::Decimal128(_, 0) => Some(array.as_primitive::<Decimal128Type>().value(index)),
        _ => downcast_dictionary_array! {
            array => integer_at(array.values(), array.keys().value(index).as_usize()),
            _ => None,
        },
    }
}
