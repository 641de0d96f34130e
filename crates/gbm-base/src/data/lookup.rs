//! Reads any array as codes of categories. Values are matched by content, never by a dictionary's own codes.

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::{Categories, FeatureType, MISSING, Places, Rows, Source, Value};
use crate::numeric::tasks;

/// A value as a hash key. Short text is laid out as an Arrow view, so views need no decoding.
#[derive(Clone, Copy)]
enum Key<'a> {
    Short(u128),
    Long(&'a str),
}

const INLINE_BYTES: usize = 12;

impl<'a> Key<'a> {
    fn text(text: &'a str) -> Self {
        if text.len() > INLINE_BYTES {
            return Self::Long(text);
        }
        let bytes = text.bytes().rev().fold(0, |bytes, byte| bytes << 8 | u128::from(byte));
        Self::Short(bytes << 32 | text.len() as u128)
    }

    fn number(value: f64) -> Self {
        Self::Short(value.to_bits().into())
    }
}

/// Finds the code of a value.
#[derive(Debug, Default)]
pub struct Lookup {
    short: HashMap<u128, u32>,
    long: HashMap<Box<str>, u32>,
}

impl Lookup {
    pub fn new(categories: &Categories) -> Self {
        let mut lookup = Self::default();
        match categories {
            Categories::Text(values) => values.iter().for_each(|v| _ = lookup.intern(Key::text(v))),
            Categories::Numbers(values) => values.iter().for_each(|&v| _ = lookup.intern(Key::number(v))),
        }
        lookup
    }

    /// Writes the code of the value on each of `rows`.
    pub fn fill(&self, source: &Source, rows: &Rows, out: &mut [u32]) {
        fill(
            source,
            rows,
            out,
            #[inline(always)]
            |key| self.get(key),
        );
    }

    pub fn code(&self, value: &Value) -> u32 {
        match (value.text(), value.number()) {
            (Some(text), _) => self.get(Key::text(text)),
            (None, number) if number.is_nan() => MISSING,
            (None, number) => self.get(Key::number(number)),
        }
    }

    #[inline(always)]
    fn get(&self, key: Key) -> u32 {
        match key {
            Key::Short(bits) => self.short.get(&bits),
            Key::Long(text) => self.long.get(text),
        }
        .map_or(MISSING, |&code| code)
    }

    /// The value's code, which is the next free one if the value is new.
    #[inline(always)]
    fn intern(&mut self, key: Key) -> u32 {
        let known = self.get(key);
        if known != MISSING {
            return known;
        }
        let code = (self.short.len() + self.long.len()) as u32;
        match key {
            Key::Short(bits) => self.short.insert(bits, code),
            Key::Long(text) => self.long.insert(text.into(), code),
        };
        code
    }

    /// The values in the order of their codes, which need not be ascending.
    fn into_values(self, feature_type: FeatureType) -> Categories {
        let count = self.short.len() + self.long.len();
        if feature_type != FeatureType::Text {
            let mut values = vec![0.0; count];
            self.short.into_iter().for_each(|(bits, code)| values[code as usize] = f64::from_bits(bits as u64));
            return Categories::Numbers(values);
        }
        let mut values = vec![String::new(); count];
        for (view, code) in self.short {
            let bytes = &view.to_le_bytes()[4..4 + view as u32 as usize];
            values[code as usize] = String::from_utf8_lossy(bytes).into();
        }
        self.long.into_iter().for_each(|(text, code)| values[code as usize] = text.into());
        Categories::Text(values)
    }
}

/// The distinct values on `rows`, and each row's code among them.
pub fn factorize(source: &Source, rows: &Rows) -> (Categories, Vec<u32>) {
    let part = rows.len().div_ceil(tasks::threads()).max(1 << 16);
    let mut codes = vec![0; rows.len()];
    let found = |(index, codes): (usize, &mut [u32])| {
        let mut lookup = Lookup::default();
        fill(
            source,
            &rows.block(index, part),
            codes,
            #[inline(always)]
            |key| lookup.intern(key),
        );
        lookup.into_values(source.feature_type)
    };
    let parts = tasks::map(codes.chunks_mut(part).enumerate(), rows.len(), found);
    let categories = Categories::union(source.feature_type, &parts);
    tasks::each(codes.chunks_mut(part).zip(&parts), rows.len(), |(codes, found)| {
        let sorted = found.codes_in(&categories);
        for code in codes {
            *code = sorted.get(*code as usize).copied().unwrap_or(MISSING);
        }
    });
    (categories, codes)
}

fn fill(source: &Source, rows: &Rows, out: &mut [u32], mut code: impl FnMut(Key) -> u32) {
    if source.feature_type == FeatureType::Text {
        return source.column.read(rows, out, |array, places, out| read_text(array, places, out, &mut code));
    }
    let mut values = [0.0; 512];
    for (index, out) in out.chunks_mut(values.len()).enumerate() {
        source.fill(&rows.block(index, values.len()), &mut values[..out.len()]);
        for (slot, &value) in out.iter_mut().zip(&values) {
            *slot = if value.is_nan() { MISSING } else { code(Key::number(value)) };
        }
    }
}

fn read_text(array: &dyn Array, places: &Places, out: &mut [u32], code: &mut impl FnMut(Key) -> u32) {
    macro_rules! each_valid {
        ($array:expr, |$place:ident| $code:expr) => {
            places.each(out, |$place, slot| *slot = if $array.is_valid($place) { $code } else { MISSING })
        };
    }
    match array.data_type() {
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            each_valid!(texts, |place| code(Key::text(texts.value(place))));
        }
        DataType::LargeUtf8 => {
            let texts = array.as_string::<i64>();
            each_valid!(texts, |place| code(Key::text(texts.value(place))));
        }
        DataType::Utf8View => {
            let texts = array.as_string_view();
            let views: &[u128] = texts.views();
            each_valid!(texts, |place| code(match views[place] as u32 as usize {
                // The bytes after short text are not part of it.
                len @ ..=INLINE_BYTES => Key::Short(views[place] & VIEW_MASKS[len]),
                _ => Key::Long(texts.value(place)),
            }));
        }
        _ => downcast_dictionary_array! {
            array => {
                // Only entries in use are looked up, and a dictionary far larger than the rows is not memoised.
                const UNREAD: u32 = MISSING - 1;
                let (keys, values) = (array.keys(), array.values());
                let mut memo = vec![UNREAD; values.len().min(4 * out.len())];
                each_valid!(keys, |place| {
                    let key = keys.value(place).as_usize();
                    let mut found = [memo.get(key).copied().unwrap_or(UNREAD)];
                    if found[0] == UNREAD {
                        read_text(values, &Places::single(key), &mut found, code);
                        if let Some(slot) = memo.get_mut(key) {
                            *slot = found[0];
                        }
                    }
                    found[0]
                });
            },
            _ => out.fill(MISSING),
        },
    }
}

/// For each length of short text, the bits of a view that hold the length and the text.
const VIEW_MASKS: [u128; INLINE_BYTES + 1] = {
    let mut masks = [0; INLINE_BYTES + 1];
    let mut len = 0;
    while len <= INLINE_BYTES {
        masks[len] = u128::MAX >> (8 * (INLINE_BYTES - len));
        len += 1;
    }
    masks
};
