//! Builds the Arrow arrays that functions return, with the same few types throughout.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, LargeListArray, StringViewArray, StructArray, UInt32Array,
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

/// NULL where a number is NaN.
pub(crate) fn nulls_at_nan(numbers: impl Iterator<Item = f64> + Clone) -> Option<NullBuffer> {
    let any = numbers.clone().fold(false, |any, number| any | number.is_nan());
    any.then(|| numbers.map(|number| !number.is_nan()).collect())
}

/// Numbers, with NULL for NaN.
pub(crate) fn numbers(values: Vec<f64>) -> ArrayRef {
    let nulls = nulls_at_nan(values.iter().copied());
    Arc::new(Float64Array::new(values.into(), nulls))
}

/// The name at each of `places`. The text is stored once.
pub(crate) fn names_at<S: AsRef<str>>(names: impl IntoIterator<Item = S>, places: &UInt32Array) -> Result<ArrayRef> {
    arrow_select::take::take(&StringViewArray::from_iter_values(names), places, None).map_err(Error::arrow)
}

/// All the names in turn, so many times. The text is stored once.
pub(crate) fn repeated_names(names: &[String], times: usize) -> ArrayRef {
    let (views, buffers, _) = StringViewArray::from_iter_values(names).into_parts();
    // SAFETY: each view is one of a valid array with these buffers.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.repeat(times).into(), buffers, None) })
}

pub(crate) fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

pub(crate) fn floats<T: Into<Option<f64>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Float64Array>())
}

pub(crate) fn counts<T: Into<Option<usize>>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(values.into_iter().map(|value| value.into().map(|count| count as i64)).collect::<Int64Array>())
}

/// One list of all the items.
pub(crate) fn one_list(items: ArrayRef) -> Result<ArrayRef> {
    let length = items.len();
    lists(items, [length], None)
}
