//! Compacts arrays before an aggregate stores them.
//!
//! A compacted array keeps little memory alive beyond its own values, and has a type in which any number of arrays can
//! be concatenated.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, StringViewArray};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;

/// Returns the type in which a column is stored.
///
/// Text and models become views, which have no 32-bit offsets to overflow at 2 GiB. A dictionary is unpacked, so that
/// its unused values can be freed.
pub fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => stored_type(values),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    }
}

/// Compacts arrays, and stores one copy of each model, however many rows and batches repeat that model.
#[derive(Debug, Default)]
pub struct Compactor {
    /// The one copy of each model. The key is the model's first bytes, which include its digest.
    models: HashMap<Vec<u8>, Buffer>,
    model_bytes: usize,
}

impl Compactor {
    const KEY_BYTES: usize = 64;

    /// Returns the array in its [`stored_type`], and its size in bytes without the shared models.
    pub fn compact(&mut self, array: &ArrayRef) -> Result<(ArrayRef, usize)> {
        let array = match array.data_type() {
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                return self.compact(&take(dictionary.values(), dictionary.keys(), None)?);
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                let models = self.deduplicate(cast(array, &DataType::BinaryView)?.as_binary_view())?;
                return Ok((Arc::new(models), array.len() * size_of::<u128>()));
            }
            DataType::Utf8 => compact_text(array.as_string::<i32>().into())?,
            DataType::LargeUtf8 => compact_text(array.as_string::<i64>().into())?,
            DataType::Utf8View => compact_text(array.as_string_view().clone())?,
            _ if is_wasteful(array.get_buffer_memory_size(), array.to_data().get_slice_memory_size()?) => copy(array)?,
            _ => array.clone(),
        };
        let bytes = array.get_array_memory_size();
        Ok((array, bytes))
    }

    pub fn model_bytes(&self) -> usize {
        self.model_bytes
    }

    /// Frees the models that no array refers to.
    pub fn free_unused_models(&mut self) {
        self.models.retain(|_, model| model.strong_count() > 1);
        self.model_bytes = self.models.values().map(Buffer::capacity).sum();
    }

    /// Returns the same values as views of the shared copies.
    fn deduplicate(&mut self, models: &BinaryViewArray) -> Result<BinaryViewArray> {
        let mut shared = BinaryViewBuilder::with_capacity(models.len());
        let (mut block_by_view, mut block_by_address) = (HashMap::new(), HashMap::new());
        for (model, view) in models.iter().zip(models.views()) {
            match model {
                Some(model) if model.len() > Self::KEY_BYTES => {
                    let block = *block_by_view.entry(view).or_insert_with(|| {
                        let copy = self.shared_copy(model);
                        *block_by_address.entry(copy.as_ptr()).or_insert_with(|| shared.append_block(copy))
                    });
                    shared.try_append_view(block, 0, model.len() as u32)?;
                }
                other => shared.append_option(other),
            }
        }
        Ok(shared.finish())
    }

    /// Returns the shared copy of a model, and makes that copy if the model is new.
    fn shared_copy(&mut self, model: &[u8]) -> Buffer {
        let key = &model[..Self::KEY_BYTES];
        if let Some(stored) = self.models.get(key).filter(|stored| stored.as_slice() == model) {
            return stored.clone();
        }
        let copy = Buffer::from(model);
        self.model_bytes += copy.capacity();
        self.models.insert(key.to_vec(), copy.clone());
        copy
    }
}

/// Returns whether so much of an allocation is unused that copying the used part is worthwhile.
fn is_wasteful(allocated_bytes: usize, used_bytes: usize) -> bool {
    const SLACK_BYTES: usize = 256;
    allocated_bytes > used_bytes + used_bytes / 8 + SLACK_BYTES
}

fn compact_text(text: StringViewArray) -> Result<ArrayRef> {
    let (view_bytes, validity_bytes) = (text.len() * size_of::<u128>(), text.len() / 8);
    let used_bytes = text.total_buffer_bytes_used() + view_bytes + validity_bytes;
    Ok(Arc::new(if is_wasteful(text.get_buffer_memory_size(), used_bytes) { text.gc() } else { text }))
}

/// Copies an array into new buffers. The empty slice is needed because `concat` does not copy a single array.
fn copy(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(concat(&[array, &array.slice(0, 0)])?)
}
