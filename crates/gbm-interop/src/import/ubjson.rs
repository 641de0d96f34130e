//! Universal Binary JSON, read into the values that [`json::parse`](super::json::parse) gives.

use serde_json::{Map, Value};

type Result<T> = std::result::Result<T, &'static str>;

const DEEPEST: usize = 32;

pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    let mut reader = Reader(bytes);
    let value = reader.value(None, 0)?;
    if reader.0.is_empty() { Ok(value) } else { Err("bytes follow its end") }
}

/// The bytes that are left.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or("it is cut short")?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.0.strip_prefix(&[marker]).map(|rest| self.0 = rest).is_some()
    }

    fn integer(&mut self, marker: u8) -> Result<i64> {
        Ok(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return Err("it has a value of an unknown type"),
        })
    }

    /// A count of things that each take a byte or more.
    fn length(&mut self) -> Result<usize> {
        let [marker] = self.take()?;
        usize::try_from(self.integer(marker)?).ok().filter(|&length| length <= self.0.len()).ok_or("it is cut short")
    }

    fn text(&mut self) -> Result<String> {
        let length = self.length()?;
        let (text, rest) = self.0.split_at(length);
        self.0 = rest;
        String::from_utf8(text.into()).map_err(|_| "it has text that is not UTF-8")
    }

    /// A value of the type that its container declares, or else of the type that it starts with.
    fn value(&mut self, declared: Option<u8>, depth: usize) -> Result<Value> {
        let float = |number: f64| Value::from(number.clamp(f64::MIN, f64::MAX));
        let [marker] = declared.map_or_else(|| self.take(), |marker| Ok([marker]))?;
        Ok(match marker {
            // As a container's type these take no bytes, so a short file could hold any number of them.
            b'Z' if declared.is_none() => Value::Null,
            b'T' | b'F' if declared.is_none() => (marker == b'T').into(),
            b'd' => float(f32::from_be_bytes(self.take()?).into()),
            b'D' => float(f64::from_be_bytes(self.take()?)),
            b'S' => self.text()?.into(),
            b'[' | b'{' if depth == DEEPEST => return Err("it nests too deeply"),
            b'[' => self.items(b']', |reader, declared| reader.value(declared, depth + 1))?.into(),
            b'{' => {
                let entries =
                    self.items(b'}', |reader, declared| Ok((reader.text()?, reader.value(declared, depth + 1)?)));
                Map::from_iter(entries?).into()
            }
            _ => self.integer(marker)?.into(),
        })
    }

    fn items<T>(&mut self, end: u8, item: impl Fn(&mut Self, Option<u8>) -> Result<T>) -> Result<Vec<T>> {
        let declared = if self.skip(b'$') { Some(self.take::<1>()?[0]) } else { None };
        if self.skip(b'#') {
            return (0..self.length()?).map(|_| item(self, declared)).collect();
        }
        let mut items = Vec::new();
        while !self.skip(end) {
            items.push(item(self, declared)?);
        }
        Ok(items)
    }
}
