//! Turns lists of floats that all have one length into fixed-size lists, which is how embeddings are read.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeListArray, UInt64Array};
use arrow_schema::DataType;
use arrow_select::take::take;

use super::array_access::list_items_at;

pub(super) fn is_list_of_floats(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) | DataType::LargeList(item) if item.data_type().is_floating() || item.data_type().is_decimal())
}

/// Returns the chunks as fixed-size lists, or `None` unless they are lists of floats that all have one length.
pub(super) fn to_fixed_size(chunks: &[ArrayRef]) -> Option<Vec<ArrayRef>> {
    let data_type = chunks.first()?.data_type();
    let (DataType::List(item) | DataType::LargeList(item)) = data_type else { return None };
    let mut lengths = chunks.iter().filter(|_| is_list_of_floats(data_type)).flat_map(|chunk| {
        let rows = (0..chunk.len()).filter(|&row| chunk.is_valid(row));
        rows.filter_map(|row| Some(list_items_at(chunk, row)?.1.len()))
    });
    let width = lengths.next().filter(|&width| width > 0 && lengths.all(|length| length == width))?;
    let convert = |chunk: &ArrayRef| -> Option<ArrayRef> {
        let (items, first_row) = list_items_at(chunk, 0)?;
        let values = if chunk.null_count() == 0 {
            items.slice(first_row.start, chunk.len() * width)
        } else {
            // A NULL list has no items, but a NULL fixed-size list has as many as any other.
            let indices = (0..chunk.len()).flat_map(|row| {
                let start = list_items_at(chunk, row).filter(|_| chunk.is_valid(row)).map(|(_, range)| range.start);
                (0..width).map(move |position| Some((start? + position) as u64))
            });
            take(items, &UInt64Array::from_iter(indices), None).ok()?
        };
        let lists = FixedSizeListArray::try_new(item.clone(), width.try_into().ok()?, values, chunk.nulls().cloned());
        Some(Arc::new(lists.ok()?))
    };
    chunks.iter().map(convert).collect()
}
