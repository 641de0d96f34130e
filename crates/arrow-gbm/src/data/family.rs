//! The kinds of value that a feature may hold.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

/// What a column's values mean, apart from how they are stored. Times of any kind are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Family {
    Number,
    Timestamp,
    Time,
    Duration,
    Text,
}

impl Family {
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

    pub fn plural(self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Timestamp => "dates or timestamps",
            Self::Time => "times of day",
            Self::Duration => "durations",
            Self::Text => "text",
        }
    }
}
