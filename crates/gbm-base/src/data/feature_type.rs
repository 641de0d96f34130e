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

    /// Like [`Self::of`], but also accepts a list of tags.
    pub fn of_feature(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _)) = data_type
        else {
            return Self::of(data_type);
        };
        let item = if let Dictionary(_, values) = item.data_type() { values } else { item.data_type() };
        (item.is_integer() || item.is_null() || Self::of(item) == Some(Self::Text)).then_some(Self::Tags)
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
        }
    }
}
