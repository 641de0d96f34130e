//! The types of value that a feature can hold, and the Arrow types that map to them.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

/// What a column's values mean, regardless of how they are stored. Timestamps, times and durations are read as seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FeatureType {
    Number,
    Timestamp,
    Time,
    Duration,
    Text,
    /// A list of text or integers. Only a feature can have this type.
    Tags,
    /// A map from text or integers to numbers, which is one row of a sparse matrix. Only a feature can have this type.
    Map,
}

impl FeatureType {
    /// Returns the type of a column with one value on each row, or `None` if the Arrow type is not supported.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Null | Boolean => Self::Number,
            Date32 | Date64 | Timestamp(..) => Self::Timestamp,
            Time32(_) | Time64(_) => Self::Time,
            Duration(_) => Self::Duration,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            other if other.is_numeric() => Self::Number,
            _ => return None,
        })
    }

    /// Like [`Self::of`], but also accepts a list of tags, a map, and a list of `{key, value}` that stands for a map.
    pub fn of_feature(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _)) = data_type
        else {
            return Self::of(data_type);
        };
        let is_token = |data_type: &DataType| {
            let values = if let Dictionary(_, values) = data_type { values } else { data_type };
            values.is_integer() || values.is_null() || Self::of(values) == Some(Self::Text)
        };
        match item.data_type() {
            Struct(fields) => {
                let [key, value] = &fields[..] else { return None };
                let is_map = matches!(data_type, Map(..)) || (key.name() == "key" && value.name() == "value");
                let has_numbers = Self::of(value.data_type()) == Some(Self::Number);
                (is_map && is_token(key.data_type()) && has_numbers).then_some(Self::Map)
            }
            tags => is_token(tags).then_some(Self::Tags),
        }
    }

    /// Returns whether a row holds several items: tags, or the entries of a map.
    #[inline]
    pub fn is_collection(self) -> bool {
        matches!(self, Self::Tags | Self::Map)
    }

    /// Returns whether the categories or the tokens of such a feature are text.
    #[inline]
    pub fn has_text(self) -> bool {
        self == Self::Text || self.is_collection()
    }

    /// Returns the name of such values for a message, as in "the column holds numbers".
    pub fn plural(self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Timestamp => "dates or timestamps",
            Self::Time => "times of day",
            Self::Duration => "durations",
            Self::Text => "text",
            Self::Tags => "lists of tags",
            Self::Map => "maps",
        }
    }
}
