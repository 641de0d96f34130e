//! Parses Universal Binary JSON (UBJSON) into the same values that [`json::parse`](super::json::parse) returns.

use serde_json::{Map, Value};

type Result<T> = std::result::Result<T, &'static str>;

/// The maximum nesting of arrays and objects. It bounds the parser's recursion.
const MAX_DEPTH: usize = 32;

pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    let mut reader = Reader { rest: bytes };
    let value = reader.read_value(None, 0)?;
    if reader.rest.is_empty() { Ok(value) } else { Err("bytes follow its end") }
}

struct Reader<'a> {
    /// The bytes that have not been read yet.
    rest: &'a [u8],
}

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or("it is cut short")?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// Skips the next byte if it is `marker`, and returns whether it was.
    fn skip_if(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn read_integer(&mut self, marker: u8) -> Result<i64> {
        Ok(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return Err("it has a value of an unknown type"),
        })
    }

    /// Reads the length of a string or a container. Every item takes at least one byte, so a valid length cannot
    /// exceed the bytes that remain.
    fn read_length(&mut self) -> Result<usize> {
        let [marker] = self.take()?;
        let length = usize::try_from(self.read_integer(marker)?).ok();
        length.filter(|&length| length <= self.rest.len()).ok_or("it is cut short")
    }

    fn read_text(&mut self) -> Result<String> {
        let length = self.read_length()?;
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        String::from_utf8(text.into()).map_err(|_| "it has text that is not UTF-8")
    }

    /// Reads one value. It starts with a type marker, unless its container has declared the type of all its items.
    fn read_value(&mut self, declared_type: Option<u8>, depth: usize) -> Result<Value> {
        let float = |number: f64| Value::from(number.clamp(f64::MIN, f64::MAX));
        let [marker] = declared_type.map_or_else(|| self.take(), |marker| Ok([marker]))?;
        Ok(match marker {
            // Null and booleans are rejected as a container's declared type. They would take no bytes, so a short file
            // could hold any number of them.
            b'Z' if declared_type.is_none() => Value::Null,
            b'T' | b'F' if declared_type.is_none() => (marker == b'T').into(),
            b'd' => float(f32::from_be_bytes(self.take()?).into()),
            b'D' => float(f64::from_be_bytes(self.take()?)),
            b'S' => self.read_text()?.into(),
            b'[' | b'{' if depth == MAX_DEPTH => return Err("it nests too deeply"),
            b'[' => self.read_items(b']', |reader, declared_type| reader.read_value(declared_type, depth + 1))?.into(),
            b'{' => {
                let entries = self.read_items(b'}', |reader, declared_type| {
                    Ok((reader.read_text()?, reader.read_value(declared_type, depth + 1)?))
                });
                Map::from_iter(entries?).into()
            }
            _ => self.read_integer(marker)?.into(),
        })
    }

    /// Reads the items of an array or object. The container may start with an item type after `$` and a count after
    /// `#`. Without a count, the items continue until the marker `end`.
    fn read_items<T>(&mut self, end: u8, read_item: impl Fn(&mut Self, Option<u8>) -> Result<T>) -> Result<Vec<T>> {
        let declared_type = if self.skip_if(b'$') { Some(self.take::<1>()?[0]) } else { None };
        if self.skip_if(b'#') {
            return (0..self.read_length()?).map(|_| read_item(self, declared_type)).collect();
        }
        let mut items = Vec::new();
        while !self.skip_if(end) {
            items.push(read_item(self, declared_type)?);
        }
        Ok(items)
    }
}
