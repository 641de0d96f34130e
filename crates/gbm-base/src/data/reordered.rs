//! Copies a column into an order in which rows that are read together are adjacent.
//!
//! When the rows of many models are interleaved in one call, each row that a model reads is a cache miss. Reordering
//! the whole column in one pass costs a fifth as much.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};

use super::{Column, Rows};

/// The order in which the rows of a call will be read. It may omit some rows.
#[derive(Debug)]
pub struct ReadOrder<'a> {
    rows: &'a [u32],
    /// The position in `rows` of each row of the call. Every omitted row has the position `rows.len()`.
    positions: Vec<u32>,
}

impl<'a> ReadOrder<'a> {
    /// Creates the order that `rows` lists. The rows must be distinct and below `row_count`.
    pub fn new(rows: &'a [u32], row_count: usize) -> Self {
        let mut positions = vec![rows.len() as u32; row_count];
        rows.iter().zip(0..).for_each(|(&row, position)| positions[row as usize] = position);
        Self { rows, positions }
    }
}

#[derive(Clone, Debug)]
pub(super) struct ReorderedColumn<'a> {
    order: &'a ReadOrder<'a>,
    copy: Column,
}

impl<'a> ReorderedColumn<'a> {
    /// Copies `column` into `order`. Returns `None` unless the column has a primitive type and a value for each row.
    pub fn copy_from(column: &Column, order: &'a ReadOrder<'a>) -> Option<Self> {
        macro_rules! scatter {
            ($type:ty) => {
                scatter::<$type>(column.chunks(), order)
            };
        }
        let first_chunk = column.chunks().first().filter(|_| column.len() == order.positions.len())?;
        let copy = downcast_primitive! { first_chunk.data_type() => (scatter), _ => return None };
        Some(Self { order, copy: Column::new(column.name(), copy) })
    }

    /// Returns the copy and the range in it that holds `rows`, or `None` if `rows` are not consecutive in the order.
    pub fn find(&self, rows: &Rows) -> Option<(&Column, Rows<'static>)> {
        let Rows::Indices(rows) = rows else { return None };
        let start = self.order.positions[*rows.first()? as usize] as usize;
        self.order.rows[start..].starts_with(rows).then(|| (&self.copy, Rows::Range(start..start + rows.len())))
    }
}

/// Writes each value to its position in `order`. One extra slot at the end receives all the omitted rows.
fn scatter<T: ArrowPrimitiveType>(chunks: &[ArrayRef], order: &ReadOrder) -> ArrayRef {
    let (len, mut remaining) = (order.rows.len() + 1, order.positions.as_slice());
    let (mut values, mut validity) = (vec![T::Native::default(); len], BooleanBufferBuilder::new(len));
    validity.append_n(len, true);
    for chunk in chunks {
        let (chunk, positions) = (chunk.as_primitive::<T>(), &remaining[..chunk.len()]);
        remaining = &remaining[chunk.len()..];
        chunk.values().iter().zip(positions).for_each(|(&value, &position)| values[position as usize] = value);
        if let Some(nulls) = chunk.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| validity.set_bit(positions[row] as usize, false));
        }
    }
    let copy = PrimitiveArray::<T>::new(values.into(), Some(NullBuffer::new(validity.finish())));
    Arc::new(copy.with_data_type(chunks[0].data_type().clone()))
}
