//! Makes an array fit to keep: it pins little memory beyond its own values, and any number of its kind can be joined.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, StringViewArray};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;

/// Text and models are kept as views, which have no offsets to overflow at 2 GiB. A dictionary is unpacked, so that
/// its unused values are let go.
pub fn stored_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => stored_type(values),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    }
}

/// Compacts arrays, and holds one copy of each model among them, however many rows and batches repeat it.
#[derive(Debug, Default)]
pub struct Compactor {
    /// By a model's first bytes, which include its digest.
    models: HashMap<Vec<u8>, Buffer>,
    model_bytes: usize,
}

impl Compactor {
    const KEY_BYTES: usize = 64;

    /// The array in its [`stored_type`], and the bytes that it holds apart from the shared models.
    pub fn compact(&mut self, array: &ArrayRef) -> Result<(ArrayRef, usize)> {
        let array = match array.data_type() {
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                return self.compact(&take(dictionary.values(), dictionary.keys(), None)?);
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                let models = self.share(cast(array, &DataType::BinaryView)?.as_binary_view())?;
                return Ok((Arc::new(models), array.len() * size_of::<u128>()));
            }
            DataType::Utf8 => trim_text(array.as_string::<i32>().into())?,
            DataType::LargeUtf8 => trim_text(array.as_string::<i64>().into())?,
            DataType::Utf8View => trim_text(array.as_string_view().clone())?,
            _ if is_wasteful(array.get_buffer_memory_size(), array.to_data().get_slice_memory_size()?) => copy(array)?,
            _ => array.clone(),
        };
        let bytes = array.get_array_memory_size();
        Ok((array, bytes))
    }

    pub fn model_bytes(&self) -> usize {
        self.model_bytes
    }

    /// Lets go of the models that no array refers to any more.
    pub fn release(&mut self) {
        self.models.retain(|_, model| model.strong_count() > 1);
        self.model_bytes = self.models.values().map(Buffer::capacity).sum();
    }

    fn share(&mut self, models: &BinaryViewArray) -> Result<BinaryViewArray> {
        let mut shared = BinaryViewBuilder::with_capacity(models.len());
        let (mut by_view, mut by_address) = (HashMap::new(), HashMap::new());
        for (model, view) in models.iter().zip(models.views()) {
            match model {
                Some(model) if model.len() > Self::KEY_BYTES => {
                    let block = *by_view.entry(view).or_insert_with(|| {
                        let copy = self.copy_of(model);
                        *by_address.entry(copy.as_ptr()).or_insert_with(|| shared.append_block(copy))
                    });
                    shared.try_append_view(block, 0, model.len() as u32)?;
                }
                other => shared.append_option(other),
            }
        }
        Ok(shared.finish())
    }

    fn copy_of(&mut self, model: &[u8]) -> Buffer {
        let key = &model[..Self::KEY_BYTES];
        if let Some(known) = self.models.get(key).filter(|known| known.as_slice() == model) {
            return known.clone();
        }
        let copy = Buffer::from(model);
        self.model_bytes += copy.capacity();
        self.models.insert(key.to_vec(), copy.clone());
        copy
    }
}

fn is_wasteful(held: usize, used: usize) -> bool {
    held > used + used / 8 + 256
}

fn trim_text(text: StringViewArray) -> Result<ArrayRef> {
    let used = text.total_buffer_bytes_used() + text.len() * size_of::<u128>() + text.len() / 8;
    Ok(Arc::new(if is_wasteful(text.get_buffer_memory_size(), used) { text.gc() } else { text }))
}

/// `concat` returns a lone array as it is, and copies two.
fn copy(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(concat(&[array, &array.slice(0, 0)])?)
}
