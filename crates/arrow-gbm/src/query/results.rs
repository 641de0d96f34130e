//! Builds the Arrow arrays that functions return.
//!
//! Every result uses the same few types: `Float64`, `Int64`, `Utf8View`, `LargeList` and structs, all nullable.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, LargeListArray, StringViewArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use gbm_base::{Error, Result};

pub(crate) fn struct_type(fields: &[(&str, DataType)]) -> DataType {
    DataType::Struct(fields.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect())
}

pub(crate) fn list_type(item: DataType) -> DataType {
    DataType::LargeList(Arc::new(Field::new_list_field(item, true)))
}

/// Builds a struct array from its named fields.
pub(crate) fn structs(fields: Vec<(&str, ArrayRef)>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let types: Fields =
        fields.iter().map(|(name, values)| Field::new(*name, values.data_type().clone(), true)).collect();
    let values = fields.into_iter().map(|(_, values)| values).collect();
    Ok(Arc::new(StructArray::try_new(types, values, nulls).map_err(Error::arrow)?))
}

/// Divides `items` into lists of these lengths.
pub(crate) fn lists(
    items: ArrayRef,
    lengths: impl IntoIterator<Item = usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let lists = LargeListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls);
    Ok(Arc::new(lists.map_err(Error::arrow)?))
}

/// Returns a mask that is NULL where a number is NaN, or `None` if no number is.
pub(crate) fn nulls_at_nan(numbers: impl Iterator<Item = f64> + Clone) -> Option<NullBuffer> {
    let has_nan = numbers.clone().fold(false, |has_nan, number| has_nan | number.is_nan());
    has_nan.then(|| numbers.map(|number| !number.is_nan()).collect())
}

/// Builds an array of floats in which NaN becomes NULL.
pub(crate) fn numbers(values: Vec<f64>) -> ArrayRef {
    let nulls = nulls_at_nan(values.iter().copied());
    Arc::new(Float64Array::new(values.into(), nulls))
}

/// Builds an array of the name at each of `indices`. Each name's text is stored once.
pub(crate) fn names_at<S: AsRef<str>>(names: impl IntoIterator<Item = S>, indices: &UInt32Array) -> Result<ArrayRef> {
    arrow_select::take::take(&StringViewArray::from_iter_values(names), indices, None).map_err(Error::arrow)
}

/// Builds an array that repeats the whole list of names `times` times. Each name's text is stored once.
pub(crate) fn repeated_names(names: &[String], times: usize) -> ArrayRef {
    let (views, buffers, _) = StringViewArray::from_iter_values(names).into_parts();
    // SAFETY: each view comes from a valid array with these buffers.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.repeat(times).into(), buffers, None) })
}

pub(crate) fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

/// Builds an array of floats in which `None` becomes NULL, and NaN stays NaN.
pub(crate) fn floats<T: Into<Option<f64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Float64Array>())
}

pub(crate) fn counts<T: Into<Option<usize>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(|value| value.into().map(|count| count as i64)).collect::<Int64Array>())
}

/// Builds the result of an aggregate that returns a table: one list of structs, whose fields are the table's columns.
pub(crate) fn table(columns: Vec<(&str, ArrayRef)>) -> Result<ArrayRef> {
    one_list(structs(columns, None)?)
}

/// Splits rows of numbers into named columns, in which NaN becomes NULL.
pub(crate) fn number_columns<const N: usize>(
    names: [&'static str; N],
    rows: &[[f64; N]],
) -> Vec<(&'static str, ArrayRef)> {
    (0..N).map(|column| (names[column], numbers(rows.iter().map(|row| row[column]).collect()))).collect()
}

/// Builds an array of one list, which holds all the items.
pub(crate) fn one_list(items: ArrayRef) -> Result<ArrayRef> {
    let length = items.len();
    lists(items, [length], None)
}

/// Builds an array of one NULL.
pub(crate) fn null(data_type: &DataType) -> ArrayRef {
    new_null_array(data_type, 1)
}
