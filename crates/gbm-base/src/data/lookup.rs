//! Maps the values of a column to category codes. Values are matched by content, never by Arrow dictionary keys.

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::{Categories, ChunkRows, ColumnReader, FeatureType, MISSING_CODE, Rows, Value};
use crate::numeric::tasks;

/// The longest text that an Arrow string view stores inline.
const INLINE_BYTES: usize = 12;
/// The number of numeric values that are converted to `f64` at a time.
const BLOCK_ROWS: usize = 512;
/// The minimum number of rows in one parallel task of [`factorize`].
const MIN_FACTORIZE_ROWS: usize = 1 << 16;

/// A value as a key of a hash map.
#[derive(Clone, Copy)]
enum Key<'a> {
    /// The bits of a number, or short text in the layout of an Arrow string view: a 32-bit length, then the bytes.
    /// A view can therefore be used as a key without decoding it.
    Short(u128),
    /// Text longer than `INLINE_BYTES`.
    Long(&'a str),
}

impl<'a> Key<'a> {
    #[inline]
    fn text(text: &'a str) -> Self {
        if text.len() > INLINE_BYTES {
            return Self::Long(text);
        }
        let bytes = text.bytes().rev().fold(0, |bytes, byte| bytes << 8 | u128::from(byte));
        Self::Short(bytes << 32 | text.len() as u128)
    }

    #[inline]
    fn number(value: f64) -> Self {
        Self::Short(value.to_bits().into())
    }
}

/// A map from the values of a categorical feature to their codes.
#[derive(Debug, Default)]
pub struct CategoryLookup {
    short: HashMap<u128, u32>,
    long: HashMap<Box<str>, u32>,
}

impl CategoryLookup {
    pub fn new(categories: &Categories) -> Self {
        let mut lookup = Self::default();
        match categories {
            Categories::Text(values) => values.iter().for_each(|v| _ = lookup.intern(Key::text(v))),
            Categories::Numbers(values) => values.iter().for_each(|&v| _ = lookup.intern(Key::number(v))),
        }
        lookup
    }

    /// Writes the code of each of `rows` to `out`, with `MISSING_CODE` for a missing or unknown value.
    pub fn fill(&self, reader: &ColumnReader, rows: &Rows, out: &mut [u32]) {
        fill_codes(
            reader,
            rows,
            out,
            #[inline(always)]
            |key| self.get(key),
        );
    }

    /// Returns the code of one value, or `MISSING_CODE` if the value is missing or unknown.
    #[inline]
    pub fn code(&self, value: &Value) -> u32 {
        match (value.text(), value.number()) {
            (Some(text), _) => self.get(Key::text(text)),
            (None, number) if number.is_nan() => MISSING_CODE,
            (None, number) => self.get(Key::number(number)),
        }
    }

    #[inline(always)]
    fn get(&self, key: Key) -> u32 {
        match key {
            Key::Short(bits) => self.short.get(&bits),
            Key::Long(text) => self.long.get(text),
        }
        .map_or(MISSING_CODE, |&code| code)
    }

    /// Returns the code of a value. A new value is added with the next unused code.
    #[inline(always)]
    fn intern(&mut self, key: Key) -> u32 {
        let existing = self.get(key);
        if existing != MISSING_CODE {
            return existing;
        }
        let code = (self.short.len() + self.long.len()) as u32;
        match key {
            Key::Short(bits) => self.short.insert(bits, code),
            Key::Long(text) => self.long.insert(text.into(), code),
        };
        code
    }

    /// Returns the values in the order of their codes. Unlike other [`Categories`], they may not be sorted.
    fn into_values(self, feature_type: FeatureType) -> Categories {
        let count = self.short.len() + self.long.len();
        if feature_type != FeatureType::Text {
            let mut values = vec![0.0; count];
            self.short.into_iter().for_each(|(bits, code)| values[code as usize] = f64::from_bits(bits as u64));
            return Categories::Numbers(values);
        }
        let mut values = vec![String::new(); count];
        for (view, code) in self.short {
            let len = view as u32 as usize;
            let bytes = &view.to_le_bytes()[size_of::<u32>()..][..len];
            values[code as usize] = String::from_utf8_lossy(bytes).into();
        }
        self.long.into_iter().for_each(|(text, code)| values[code as usize] = text.into());
        Categories::Text(values)
    }
}

/// Returns the sorted distinct values on `rows`, and the code of each row among them.
pub fn factorize(reader: &ColumnReader, rows: &Rows) -> (Categories, Vec<u32>) {
    let part_rows = rows.len().div_ceil(tasks::available_threads()).max(MIN_FACTORIZE_ROWS);
    let mut codes = vec![0; rows.len()];
    // Each part first numbers its values in order of appearance. Those codes are then mapped to the sorted ones.
    let factorize_part = |(index, codes): (usize, &mut [u32])| {
        let mut lookup = CategoryLookup::default();
        fill_codes(
            reader,
            &rows.block(index, part_rows),
            codes,
            #[inline(always)]
            |key| lookup.intern(key),
        );
        lookup.into_values(reader.feature_type)
    };
    let values_by_part = tasks::map(codes.chunks_mut(part_rows).enumerate(), rows.len(), factorize_part);
    let categories = Categories::union(reader.feature_type, &values_by_part);
    tasks::for_each(codes.chunks_mut(part_rows).zip(&values_by_part), rows.len(), |(codes, part_values)| {
        let sorted_codes = part_values.codes_in(&categories);
        for code in codes {
            *code = sorted_codes.get(*code as usize).copied().unwrap_or(MISSING_CODE);
        }
    });
    (categories, codes)
}

/// Writes `code_of(value)` for each of `rows` to `out`, with `MISSING_CODE` for a missing value.
fn fill_codes(reader: &ColumnReader, rows: &Rows, out: &mut [u32], mut code_of: impl FnMut(Key) -> u32) {
    if reader.feature_type == FeatureType::Text {
        return reader.column.read(rows, out, |array, rows, out| fill_text_codes(array, rows, out, &mut code_of));
    }
    let mut values = [0.0; BLOCK_ROWS];
    for (index, out) in out.chunks_mut(BLOCK_ROWS).enumerate() {
        reader.fill(&rows.block(index, BLOCK_ROWS), &mut values[..out.len()]);
        for (slot, &value) in out.iter_mut().zip(&values) {
            *slot = if value.is_nan() { MISSING_CODE } else { code_of(Key::number(value)) };
        }
    }
}

fn fill_text_codes(array: &dyn Array, rows: &ChunkRows, out: &mut [u32], code_of: &mut impl FnMut(Key) -> u32) {
    macro_rules! each_valid {
        ($array:expr, |$index:ident| $code:expr) => {
            rows.for_each(out, |$index, slot| *slot = if $array.is_valid($index) { $code } else { MISSING_CODE })
        };
    }
    match array.data_type() {
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            each_valid!(texts, |index| code_of(Key::text(texts.value(index))));
        }
        DataType::LargeUtf8 => {
            let texts = array.as_string::<i64>();
            each_valid!(texts, |index| code_of(Key::text(texts.value(index))));
        }
        DataType::Utf8View => {
            let texts = array.as_string_view();
            let views: &[u128] = texts.views();
            each_valid!(texts, |index| code_of(match views[index] as u32 as usize {
                // The mask clears the bytes after the text, which may hold anything.
                len @ ..=INLINE_BYTES => Key::Short(views[index] & VIEW_MASKS[len]),
                _ => Key::Long(texts.value(index)),
            }));
        }
        _ => downcast_dictionary_array! {
            array => {
                // A dictionary entry is looked up when a row first uses it, and its code is cached. The cache is
                // limited in size, because the dictionary may be far larger than the number of rows.
                const NOT_CACHED: u32 = MISSING_CODE - 1;
                let (keys, values) = (array.keys(), array.values());
                let mut cache = vec![NOT_CACHED; values.len().min(4 * out.len())];
                each_valid!(keys, |index| {
                    let key = keys.value(index).as_usize();
                    let mut code = [cache.get(key).copied().unwrap_or(NOT_CACHED)];
                    if code[0] == NOT_CACHED {
                        fill_text_codes(values, &ChunkRows::single(key), &mut code, code_of);
                        if let Some(slot) = cache.get_mut(key) {
                            *slot = code[0];
                        }
                    }
                    code[0]
                });
            },
            _ => out.fill(MISSING_CODE),
        },
    }
}

/// For each length of short text, the mask of the bits of a string view that hold the length and the text.
const VIEW_MASKS: [u128; INLINE_BYTES + 1] = {
    let mut masks = [0; INLINE_BYTES + 1];
    let mut len = 0;
    while len <= INLINE_BYTES {
        masks[len] = u128::MAX >> (8 * (INLINE_BYTES - len));
        len += 1;
    }
    masks
};
