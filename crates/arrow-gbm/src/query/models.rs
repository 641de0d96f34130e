//! Reads a column of models, checking and decoding each distinct one once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;
use gbm_base::data::{MISSING, Rows};
use gbm_base::{Column, Result, ensure};
use gbm_model::Model;
use gbm_model::format::Verified;
use rayon::prelude::*;

use super::{cache, checked};

/// A model, and the places of its rows among some.
pub(super) type Share<'a> = (&'a Model, Vec<usize>);

/// The distinct models of a column.
pub(crate) struct Models {
    pub distinct: Vec<Arc<Model>>,
    /// Their [identities](Verified::identity).
    pub identities: Vec<u128>,
    /// For each value of the column, its place in `distinct`, or [`MISSING`] for NULL.
    pub codes: Vec<u32>,
}

impl Models {
    pub fn read(column: &Column) -> Result<Self> {
        use DataType::*;
        let data_type = column.value_type();
        ensure!(
            matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) || column.is_all_null(),
            Data,
            "'{}' must be a model, which is a binary value, but its type is {data_type}.",
            column.name()
        );
        let (places, mut codes) = distinct_places(column);
        let held = cache::held(&checked::identities(&places));
        let unread = held.iter().filter(|held| held.is_none()).count();
        let decode = |(bytes, held): (&&[u8], Option<_>)| match held {
            Some(held) => Ok(held),
            None => Verified::new(bytes).and_then(|stored| Ok((stored.identity(), cache::model(&stored)?))),
        };
        let decoded: Vec<_> = match unread {
            ..64 => places.iter().zip(held).map(decode).collect::<Result<_>>()?,
            _ => places.par_iter().zip(held).map(decode).collect::<Result<_>>()?,
        };
        if unread > 0 {
            checked::remember(column, places.iter().copied().zip(decoded.iter().map(|own| own.0)));
        }
        let (mut distinct, mut identities, mut by_digest) = (Vec::new(), Vec::new(), HashMap::default());
        let merge = |(digest, model)| {
            *by_digest.entry(digest).or_insert_with(|| {
                distinct.push(model);
                identities.push(digest);
                distinct.len() as u32 - 1
            })
        };
        let merged: Vec<u32> = decoded.into_iter().map(merge).collect();
        if distinct.len() < places.len() {
            codes.iter_mut().for_each(|code| *code = merged.get(*code as usize).copied().unwrap_or(MISSING));
        }
        Ok(Self { distinct, identities, codes })
    }

    /// The models of some rows, none of which is NULL.
    pub fn shares(&self, rows: &Rows) -> Vec<Share<'_>> {
        let mut shares: Vec<Share> = self.distinct.iter().map(|model| (&**model, vec![])).collect();
        (0..rows.len()).for_each(|index| shares[self.codes[rows.get(index) % self.codes.len()] as usize].1.push(index));
        shares.retain(|(_, indices)| !indices.is_empty());
        shares
    }
}

/// The distinct stretches of memory that the values lie in, and each value's place among them.
/// Rows that share a model through views or a dictionary share a stretch, so their bytes are never read.
fn distinct_places(column: &Column) -> (Vec<&[u8]>, Vec<u32>) {
    let (mut places, mut codes) = (Vec::new(), Vec::with_capacity(column.len()));
    let mut known = HashMap::default();
    let mut last = ((0, 0), MISSING);
    for chunk in column.chunks() {
        let views = chunk.as_binary_view_opt();
        for place in 0..chunk.len() {
            let bytes = match views {
                Some(views) => views.is_valid(place).then(|| views.value(place)),
                None => bytes_at(chunk, place),
            };
            let Some(bytes) = bytes else {
                codes.push(MISSING);
                continue;
            };
            let address = checked::address(bytes);
            if address != last.0 {
                let code = *known.entry(address).or_insert_with(|| {
                    places.push(bytes);
                    places.len() as u32 - 1
                });
                last = (address, code);
            }
            codes.push(last.1);
        }
    }
    (places, codes)
}

fn bytes_at(array: &dyn Array, place: usize) -> Option<&[u8]> {
    if array.is_null(place) {
        return None;
    }
    match array.data_type() {
        DataType::Binary => Some(array.as_binary::<i32>().value(place)),
        DataType::LargeBinary => Some(array.as_binary::<i64>().value(place)),
        DataType::BinaryView => Some(array.as_binary_view().value(place)),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().value(place)),
        _ => downcast_dictionary_array! {
            array => bytes_at(array.values(), array.keys().value(place).as_usize()),
            _ => None,
        },
    }
}
