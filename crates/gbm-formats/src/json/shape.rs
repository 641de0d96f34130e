//! Summarises the values of one JSON key, and infers the Arrow type that holds them all.

use std::borrow::Cow;
use std::fmt;

use arrow_schema::{DataType, Field};
use indexmap::IndexMap;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::cells::{CellClass, CellStats};

/// The deepest nesting that is read. Arrow walks through types recursively, so deeper values could overflow the stack.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) enum Shape {
    /// Only `null` so far.
    #[default]
    Unknown,
    Scalar(CellStats),
    List(Box<Shape>),
    /// The keys are in the order in which they first appear.
    Object(IndexMap<String, Shape>),
    /// No single type holds the values: they mix objects, lists and scalars, or are nested too deeply.
    Irregular,
}

/// A key that borrows from the text, unless it has an escape sequence.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Adds the values of one object to the shapes of their keys.
struct AddEntries<'a> {
    fields: &'a mut IndexMap<String, Shape>,
    depth: usize,
}

impl<'de> Visitor<'de> for AddEntries<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut position = 0;
        while let Some((Key(key), value)) = entries.next_entry::<Key, &RawValue>()? {
            // Most rows have their keys in the same order, which saves hashing them.
            if self.fields.get_index(position).is_none_or(|(expected, _)| *expected != key) {
                let existing = self.fields.get_index_of(&*key);
                position = existing.unwrap_or_else(|| self.fields.insert_full(key.into(), Shape::Unknown).0);
            }
            self.fields[position].add(value, self.depth + 1).map_err(A::Error::custom)?;
            position += 1;
        }
        Ok(())
    }
}

impl Shape {
    /// Adds a value, which is given as raw text because parsing it would round a long whole number.
    pub fn add(&mut self, value: &RawValue, depth: usize) -> serde_json::Result<()> {
        let text = value.get();
        // The first byte tells the value's kind. `n` begins `null`.
        let first = text.as_bytes()[0];
        if matches!(self, Self::Unknown) && first != b'n' {
            *self = match first {
                b'{' => Self::Object(IndexMap::new()),
                b'[' => Self::List(Box::default()),
                _ => Self::Scalar(CellStats::default()),
            };
        }
        match (&mut *self, first) {
            (_, b'n') => {}
            _ if depth > MAX_DEPTH => *self = Self::Irregular,
            (Self::Object(fields), b'{') => {
                serde_json::Deserializer::from_str(text).deserialize_map(AddEntries { fields, depth })?;
            }
            (Self::List(item), b'[') => {
                serde_json::from_str::<Vec<&RawValue>>(text)?
                    .into_iter()
                    .try_for_each(|value| item.add(value, depth + 1))?;
            }
            (Self::Scalar(cells), b'"') => cells.add(&text[1..text.len() - 1], CellClass::of_json_string),
            (Self::Scalar(cells), b't' | b'f') => cells.add(text, |_| CellClass::BOOLEAN),
            (Self::Scalar(cells), b'-' | b'0'..=b'9') => cells.add(text, CellClass::of_json_number),
            _ => *self = Self::Irregular,
        }
        Ok(())
    }

    /// Adds the values of a later block or file.
    pub fn merge(&mut self, later: &Self) {
        match (&mut *self, later) {
            (_, Self::Unknown) => {}
            (Self::Unknown, _) => *self = later.clone(),
            (Self::Scalar(cells), Self::Scalar(later)) => cells.merge(later),
            (Self::List(item), Self::List(later)) => item.merge(later),
            (Self::Object(fields), Self::Object(later)) => {
                later.iter().for_each(|(key, later)| fields.entry(key.clone()).or_default().merge(later));
            }
            _ => *self = Self::Irregular,
        }
    }

    /// Returns the type that holds all the values, or `None` if the shape or a part of it is irregular.
    pub fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Unknown => DataType::Null,
            Self::Scalar(cells) => cells.data_type(),
            Self::List(item) => DataType::new_list(item.data_type()?, true),
            Self::Object(fields) => {
                let fields = fields.iter().map(|(key, shape)| Some(Field::new(key, shape.data_type()?, true)));
                DataType::Struct(fields.collect::<Option<_>>()?)
            }
            Self::Irregular => return None,
        })
    }
}
