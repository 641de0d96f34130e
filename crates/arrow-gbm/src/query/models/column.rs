//! Reads a column of models, checking and decoding each distinct one once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;
use gbm_base::data::{MISSING_CODE, Rows};
use gbm_base::{Column, Result, ensure};
use gbm_model::Model;
use rayon::prelude::*;

use super::addresses;
use super::cache::{self, Decoded};

/// Fewer uncached models than this are decoded on the caller's thread.
const MIN_MODELS_FOR_THREADS: usize = 64;

/// A column of models, dictionary-encoded.
pub(crate) struct ModelColumn {
    pub distinct: Vec<Arc<Model>>,
    /// The digest of each distinct model.
    pub digests: Vec<u128>,
    /// For each value of the column, its index in `distinct`, or [`MISSING_CODE`] for NULL.
    pub codes: Vec<u32>,
}

/// The rows of a selection that have one model.
pub(crate) struct ModelRows<'a> {
    pub model: &'a Model,
    /// The rows' indices within the selection.
    pub indices: Vec<usize>,
}

impl ModelColumn {
    /// Checks and decodes the models of a binary column.
    pub fn read(column: &Column) -> Result<Self> {
        use DataType::*;
        let data_type = column.value_type();
        ensure!(
            matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) || column.is_all_null(),
            Data,
            "'{}' must be a model, which is a binary value, but its type is {data_type}.",
            column.name()
        );
        let (stored_models, mut codes) = distinct_by_address(column);
        let cached = cache::get_all(&addresses::known_digests(&stored_models));
        let n_uncached = cached.iter().filter(|model| model.is_none()).count();
        let decode =
            |(bytes, cached): (&&[u8], Option<Decoded>)| cached.map_or_else(|| cache::get_or_decode(bytes), Ok);
        let decoded: Vec<Decoded> = match n_uncached {
            ..MIN_MODELS_FOR_THREADS => stored_models.iter().zip(cached).map(decode).collect::<Result<_>>()?,
            _ => stored_models.par_iter().zip(cached).map(decode).collect::<Result<_>>()?,
        };
        if n_uncached > 0 {
            addresses::remember(column, stored_models.iter().copied().zip(decoded.iter().map(|model| model.digest)));
        }

        // Copies of one model at different addresses get one code.
        let (mut distinct, mut digests, mut code_by_digest) = (Vec::new(), Vec::new(), HashMap::default());
        let merge = |Decoded { digest, model }| {
            *code_by_digest.entry(digest).or_insert_with(|| {
                distinct.push(model);
                digests.push(digest);
                distinct.len() as u32 - 1
            })
        };
        let merged_codes: Vec<u32> = decoded.into_iter().map(merge).collect();
        if distinct.len() < stored_models.len() {
            codes.iter_mut().for_each(|code| *code = merged_codes.get(*code as usize).copied().unwrap_or(MISSING_CODE));
        }
        Ok(Self { distinct, digests, codes })
    }

    pub fn has_nulls(&self) -> bool {
        self.codes.contains(&MISSING_CODE)
    }

    /// Returns the index in `distinct` of a row's model, which must not be NULL. A column of one value has it on every
    /// row.
    #[inline]
    pub fn code_at(&self, row: usize) -> usize {
        self.codes[row % self.codes.len()] as usize
    }

    /// Groups a selection of rows by their model. None of the rows may have a NULL model.
    pub fn group_rows(&self, rows: &Rows) -> Vec<ModelRows<'_>> {
        let mut groups: Vec<_> = self.distinct.iter().map(|model| ModelRows { model, indices: vec![] }).collect();
        (0..rows.len()).for_each(|index| groups[self.code_at(rows.get(index))].indices.push(index));
        groups.retain(|group| !group.indices.is_empty());
        groups
    }
}

/// Returns the values that lie at distinct addresses, and each row's index among them or [`MISSING_CODE`] for NULL.
/// Rows that share a model through views or a dictionary have the same address, so their bytes are never read.
fn distinct_by_address(column: &Column) -> (Vec<&[u8]>, Vec<u32>) {
    let (mut distinct, mut codes) = (Vec::new(), Vec::with_capacity(column.len()));
    let mut code_by_address = HashMap::default();
    let (mut last_address, mut last_code) = ((0, 0), MISSING_CODE);
    for chunk in column.chunks() {
        let views = chunk.as_binary_view_opt();
        for index in 0..chunk.len() {
            let bytes = match views {
                Some(views) => views.is_valid(index).then(|| views.value(index)),
                None => bytes_at(chunk, index),
            };
            let Some(bytes) = bytes else {
                codes.push(MISSING_CODE);
                continue;
            };
            let address = addresses::address(bytes);
            if address != last_address {
                last_address = address;
                last_code = *code_by_address.entry(address).or_insert_with(|| {
                    distinct.push(bytes);
                    distinct.len() as u32 - 1
                });
            }
            codes.push(last_code);
        }
    }
    (distinct, codes)
}

fn bytes_at(array: &dyn Array, index: usize) -> Option<&[u8]> {
    if array.is_null(index) {
        return None;
    }
    match array.data_type() {
        DataType::Binary => Some(array.as_binary::<i32>().value(index)),
        DataType::LargeBinary => Some(array.as_binary::<i64>().value(index)),
        DataType::BinaryView => Some(array.as_binary_view().value(index)),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().value(index)),
        _ => downcast_dictionary_array! {
            array => bytes_at(array.values(), array.keys().value(index).as_usize()),
            _ => None,
        },
    }
}
