//! Keeps a batch's buffers, and the memory that is counted for them, in step with its values.

use std::collections::HashSet;
use std::ptr::NonNull;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, BinaryViewArray, GenericByteViewArray, StringViewArray};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::{ByteViewType, DataType};

/// Frees the text and the bytes that an array of views holds for rows that it no longer has, as after a filter.
pub fn without_unused_bytes(data: ArrayData) -> ArrayData {
    fn collect_garbage<T: ByteViewType>(views: GenericByteViewArray<T>) -> ArrayData {
        // Many rows may share one value, such as a model. Collecting would then copy it for each of them.
        let held_bytes: usize = views.data_buffers().iter().map(Buffer::capacity).sum();
        if views.total_buffer_bytes_used() < held_bytes { views.gc().into_data() } else { views.into_data() }
    }
    match data.data_type() {
        DataType::Utf8View => collect_garbage(StringViewArray::from(data)),
        DataType::BinaryView => collect_garbage(BinaryViewArray::from(data)),
        _ if data.child_data().is_empty() => data,
        _ => {
            let children = data.child_data().iter().cloned().map(without_unused_bytes).collect();
            // SAFETY: each child has the same type and values as the one that it replaces.
            unsafe { data.into_builder().child_data(children).build_unchecked() }
        }
    }
}

/// Makes each buffer of an array report its own length as its capacity.
///
/// The buffers of a mapped file all report the size of that file, and DataFusion's sorts and joins would count that
/// size against the memory limit for every batch.
pub fn with_exact_capacities(data: ArrayData) -> ArrayData {
    let exact = |buffer: &Buffer| {
        let start = NonNull::from(buffer.as_slice()).cast();
        // SAFETY: the new buffer has the same bytes as the old one, which it keeps alive.
        unsafe { Buffer::from_custom_allocation(start, buffer.len(), Arc::new(buffer.clone())) }
    };
    let exact_nulls =
        |nulls: &NullBuffer| NullBuffer::new(BooleanBuffer::new(exact(nulls.buffer()), nulls.offset(), nulls.len()));
    let (buffers, nulls) = (data.buffers().iter().map(exact).collect(), data.nulls().map(exact_nulls));
    let children = data.child_data().iter().cloned().map(with_exact_capacities).collect();
    // SAFETY: every buffer has the same bytes as the one that it replaces.
    unsafe { data.into_builder().buffers(buffers).nulls(nulls).child_data(children).build_unchecked() }
}

/// Returns the size of an array's buffers whose addresses are not in `seen`, and adds those addresses to it.
/// Batches may be slices of one array, which must be counted only once.
pub fn unseen_bytes(data: &ArrayData, seen: &mut HashSet<usize>) -> usize {
    let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
    let unseen = buffers.filter(|buffer| seen.insert(buffer.data_ptr().addr().get()));
    let bytes: usize = unseen.map(|buffer| buffer.capacity()).sum();
    bytes + data.child_data().iter().map(|child| unseen_bytes(child, seen)).sum::<usize>()
}
