//! The terms of one cell: the words and word pairs of a text, or the tags of a list.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array, downcast_integer_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::words::write_words;
use crate::numeric::math::mix;

/// The distinct terms of the last cell that was read, in the order of their hashes.
#[derive(Default)]
pub struct Terms {
    text: String,
    spans: Vec<(u64, Range<usize>)>,
}

impl Terms {
    /// Reads a text or a list. A NULL has no terms, and gives false.
    pub fn read(&mut self, array: &dyn Array, place: usize) -> bool {
        self.text.clear();
        self.spans.clear();
        let Some((array, place)) = present(array, place) else { return false };
        match items_at(array, place) {
            Some((items, places)) => places.for_each(|place| self.add_tag(items, place)),
            None => self.add_words(text_at(array, place).unwrap_or_default()),
        }
        self.spans.sort_unstable_by_key(|(hash, _)| *hash);
        self.spans.dedup_by_key(|(hash, _)| *hash);
        true
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, &str)> {
        self.spans.iter().map(|(hash, span)| (*hash, &self.text[span.clone()]))
    }

    pub fn hashes(&self) -> impl ExactSizeIterator<Item = u64> {
        self.spans.iter().map(|(hash, _)| *hash)
    }

    /// A number that is the same for the same terms.
    pub fn digest(&self) -> u64 {
        mix(self.hashes().fold(1, u64::wrapping_add))
    }

    fn add_words(&mut self, text: &str) {
        write_words(text, &mut self.text);
        let (bytes, mut start, mut before) = (self.text.as_bytes(), 0, None);
        for word in bytes.split_inclusive(|&byte| byte == b' ') {
            let end = start + word.len() - 1;
            self.spans.extend(before.into_iter().chain([start]).map(|start| (xxh3_64(&bytes[start..end]), start..end)));
            (before, start) = (Some(start), end + 1);
        }
    }

    /// An integer is the tag that its digits spell.
    fn add_tag(&mut self, items: &dyn Array, place: usize) {
        let (Some((items, place)), start) = (present(items, place), self.text.len()) else { return };
        downcast_integer_array! {
            items => _ = write!(self.text, "{}", items.value(place)),
            _ => self.text += text_at(items, place).unwrap_or_default(),
        }
        self.spans.push((hash(&self.text[start..]), start..self.text.len()));
    }
}

/// Terms with the same hash count as one.
pub(super) fn hash(term: &str) -> u64 {
    xxh3_64(term.as_bytes())
}

/// Where a value really lies, unless it is NULL.
fn present(array: &dyn Array, place: usize) -> Option<(&dyn Array, usize)> {
    if array.is_null(place) {
        return None;
    }
    downcast_dictionary_array! {
        array => present(array.values(), array.keys().value(place).as_usize()),
        DataType::Null => None,
        _ => Some((array, place)),
    }
}

/// `None` for NULL, and for what is not text.
pub fn text_at(array: &dyn Array, place: usize) -> Option<&str> {
    let (array, place) = present(array, place)?;
    match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(place)),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(place)),
        DataType::Utf8View => Some(array.as_string_view().value(place)),
        _ => None,
    }
}

/// The items of all the lists, and the places of one list's among them.
pub(super) fn items_at(array: &dyn Array, place: usize) -> Option<(&dyn Array, Range<usize>)> {
    macro_rules! span {
        ($lists:expr, |$own:ident| $start:expr, $length:expr) => {{
            let $own = $lists;
            Some((&**$own.values(), ($start).as_usize()..($start).as_usize() + ($length).as_usize()))
        }};
    }
    match array.data_type() {
        DataType::List(_) => span!(array.as_list::<i32>(), |own| own.offsets()[place], own.value_length(place)),
        DataType::LargeList(_) => span!(array.as_list::<i64>(), |own| own.offsets()[place], own.value_length(place)),
        DataType::ListView(_) => span!(array.as_list_view::<i32>(), |own| own.offsets()[place], own.sizes()[place]),
        DataType::LargeListView(_) => {
            span!(array.as_list_view::<i64>(), |own| own.offsets()[place], own.sizes()[place])
        }
        DataType::FixedSizeList(..) => {
            span!(array.as_fixed_size_list(), |own| own.value_offset(place), own.value_length())
        }
        _ => None,
    }
}
