//! Reads one text or one list from an Arrow array of any layout.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

/// Follows dictionary keys to the array and the index that hold a value. Returns `None` if the value is NULL.
pub(super) fn resolve_value(array: &dyn Array, index: usize) -> Option<(&dyn Array, usize)> {
    if array.is_null(index) {
        return None;
    }
    downcast_dictionary_array! {
        array => resolve_value(array.values(), array.keys().value(index).as_usize()),
        DataType::Null => None,
        _ => Some((array, index)),
    }
}

/// Returns the text at `index`, or `None` if the value is NULL or is not text.
#[inline]
pub fn text_at(array: &dyn Array, index: usize) -> Option<&str> {
    let (array, index) = resolve_value(array, index)?;
    match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(index)),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(index)),
        DataType::Utf8View => Some(array.as_string_view().value(index)),
        _ => None,
    }
}

/// Returns the array that holds the items of all the lists, and the range in it of the list at `index`.
/// Returns `None` if `array` holds neither lists nor maps. The items of a map are structs of a key and a value.
pub(super) fn list_items_at(array: &dyn Array, index: usize) -> Option<(&dyn Array, Range<usize>)> {
    let range = |start: usize, length: usize| start..start + length;
    macro_rules! items {
        ($array:expr, |$lists:ident| $start:expr, $length:expr) => {{
            let $lists = $array;
            Some((&**$lists.values(), range(($start).as_usize(), ($length).as_usize())))
        }};
    }
    match array.data_type() {
        DataType::List(_) => items!(array.as_list::<i32>(), |lists| lists.offsets()[index], lists.value_length(index)),
        DataType::LargeList(_) => {
            items!(array.as_list::<i64>(), |lists| lists.offsets()[index], lists.value_length(index))
        }
        DataType::ListView(_) => {
            items!(array.as_list_view::<i32>(), |lists| lists.offsets()[index], lists.sizes()[index])
        }
        DataType::LargeListView(_) => {
            items!(array.as_list_view::<i64>(), |lists| lists.offsets()[index], lists.sizes()[index])
        }
        DataType::FixedSizeList(..) => {
            items!(array.as_fixed_size_list(), |lists| lists.value_offset(index), lists.value_length())
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            Some((maps.entries(), range(maps.offsets()[index].as_usize(), maps.value_length(index).as_usize())))
        }
        _ => None,
    }
}
