//! A copy of a column in which rows that are read together lie together.
//!
//! Where many models share shuffled rows, each row that a model fetches is a cache miss. Dealing a whole column out
//! in one pass costs a fifth of that.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};

use super::{Column, Rows};

/// Another order for the rows of a call. It may leave some out.
#[derive(Debug)]
pub struct Order<'a> {
    rows: &'a [u32],
    /// For each row of the call, its place in `rows`. Those left out share the place after the last.
    places: Vec<u32>,
}

impl<'a> Order<'a> {
    /// `rows` are distinct, and below `count`.
    pub fn new(rows: &'a [u32], count: usize) -> Self {
        let mut places = vec![rows.len() as u32; count];
        rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        Self { rows, places }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Regrouped<'a> {
    order: &'a Order<'a>,
    copy: Column,
}

impl<'a> Regrouped<'a> {
    /// `None` unless the column has a number or a time of fixed width on each row.
    pub fn new(column: &Column, order: &'a Order<'a>) -> Option<Self> {
        macro_rules! deal {
            ($type:ty) => {
                deal::<$type>(column.chunks(), order)
            };
        }
        let first = column.chunks().first().filter(|_| column.len() == order.places.len())?;
        let copy = downcast_primitive! { first.data_type() => (deal), _ => return None };
        Some(Self { order, copy: Column::new(column.name(), copy) })
    }

    /// The copy, and where it has `rows`, if they are a stretch of the order.
    pub fn find(&self, rows: &Rows) -> Option<(&Column, Rows<'static>)> {
        let Rows::Picked(rows) = rows else { return None };
        let first = self.order.places[*rows.first()? as usize] as usize;
        self.order.rows[first..].starts_with(rows).then(|| (&self.copy, Rows::Range(first..first + rows.len())))
    }
}

fn deal<T: ArrowPrimitiveType>(chunks: &[ArrayRef], order: &Order) -> ArrayRef {
    let (size, mut rest) = (order.rows.len() + 1, order.places.as_slice());
    let (mut values, mut valid) = (vec![T::Native::default(); size], BooleanBufferBuilder::new(size));
    valid.append_n(size, true);
    for chunk in chunks {
        let (chunk, places) = (chunk.as_primitive::<T>(), &rest[..chunk.len()]);
        rest = &rest[chunk.len()..];
        chunk.values().iter().zip(places).for_each(|(&value, &place)| values[place as usize] = value);
        if let Some(nulls) = chunk.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| valid.set_bit(places[row] as usize, false));
        }
    }
    let copy = PrimitiveArray::<T>::new(values.into(), Some(NullBuffer::new(valid.finish())));
    Arc::new(copy.with_data_type(chunks[0].data_type().clone()))
}
