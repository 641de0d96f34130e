//! A single feature value, for scoring rows that are not in Arrow columns.

use super::FeatureType;

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

/// One feature's value on one row, for `Model::predict_row`.
///
/// Create it with `into` from a number, a boolean, text, an `Option` of one of those, or a `Vec` of tags or of an
/// embedding's numbers. It gives the same prediction as the same value in a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Value(#[doc(hidden)] pub ValueData);

/// The contents of a [`Value`]. The numeric variants keep the original type, which decides how the value is printed.
#[derive(Clone, Debug, PartialEq)]
pub enum ValueData {
    /// NULL or NaN. It is valid for a feature of any type.
    Missing,
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Float32(f32),
    /// A 64-bit float, or a timestamp, time or duration in seconds.
    Number(FeatureType, f64),
    Text(Box<str>),
    /// A list of tags, or the numbers of an embedding.
    List(Box<[Value]>),
    Map(Box<[(String, f64)]>),
}

impl Value {
    /// A missing value.
    pub const NULL: Self = Self(ValueData::Missing);

    /// Creates a date or a timestamp from nanoseconds since the start of 1970. For a timestamp with a time zone, count
    /// from the start of 1970 in UTC.
    pub fn timestamp(nanoseconds: i128) -> Self {
        Self::from_nanoseconds(FeatureType::Timestamp, nanoseconds)
    }

    /// Creates a time of day from nanoseconds since midnight.
    pub fn time(nanoseconds: i128) -> Self {
        Self::from_nanoseconds(FeatureType::Time, nanoseconds)
    }

    /// Creates a duration from its length in nanoseconds.
    pub fn duration(nanoseconds: i128) -> Self {
        Self::from_nanoseconds(FeatureType::Duration, nanoseconds)
    }

    /// Creates a map from keys to numbers. An integer key is the same as the text of its digits.
    pub fn map(entries: impl IntoIterator<Item = (impl ToString, f64)>) -> Self {
        Self(ValueData::Map(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect()))
    }

    /// Converts nanoseconds to seconds, with the same rounding as reading a column.
    fn from_nanoseconds(feature_type: FeatureType, nanoseconds: i128) -> Self {
        let whole_seconds = (nanoseconds / NANOSECONDS_PER_SECOND) as f64;
        let fraction = (nanoseconds % NANOSECONDS_PER_SECOND) as f64 / NANOSECONDS_PER_SECOND as f64;
        Self(ValueData::Number(feature_type, whole_seconds + fraction))
    }

    /// Returns the value's type, or `None` if the value is missing.
    #[doc(hidden)]
    #[inline]
    pub fn feature_type(&self) -> Option<FeatureType> {
        Some(match self.0 {
            ValueData::Missing => return None,
            ValueData::Number(feature_type, _) => feature_type,
            ValueData::Text(_) => FeatureType::Text,
            ValueData::List(_) => FeatureType::Tags,
            ValueData::Map(_) => FeatureType::Map,
            _ => FeatureType::Number,
        })
    }

    /// Returns the value as a number, or NaN if it is missing, text or a list. Adding zero turns -0.0 into 0.0.
    #[doc(hidden)]
    #[inline]
    pub fn number(&self) -> f64 {
        match self.0 {
            ValueData::Number(_, number) => number + 0.0,
            ValueData::Integer(integer) => integer as f64,
            ValueData::Unsigned(integer) => integer as f64,
            ValueData::Float32(number) => f64::from(number) + 0.0,
            ValueData::Boolean(flag) => flag.into(),
            _ => f64::NAN,
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn text(&self) -> Option<&str> {
        if let ValueData::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// Returns the value as a tag, if it is text or an integer.
    #[doc(hidden)]
    pub fn tag(&self) -> Option<String> {
        match &self.0 {
            ValueData::Integer(integer) => Some(integer.to_string()),
            ValueData::Unsigned(integer) => Some(integer.to_string()),
            _ => self.text().map(String::from),
        }
    }

    /// Returns the items, if the value is a list.
    #[doc(hidden)]
    #[inline]
    pub fn items(&self) -> Option<&[Self]> {
        if let ValueData::List(items) = &self.0 { Some(items) } else { None }
    }
}

macro_rules! from {
    ($($type:ty => |$value:ident| $cell:expr;)+) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from($value: $type) -> Self {
                Self($cell)
            }
        }
    )+};
}

from! {
    bool => |flag| ValueData::Boolean(flag);
    i32 => |integer| ValueData::Integer(integer.into());
    i64 => |integer| ValueData::Integer(integer);
    u32 => |integer| ValueData::Integer(integer.into());
    u64 => |integer| ValueData::Unsigned(integer);
    f32 => |number| if number.is_nan() { ValueData::Missing } else { ValueData::Float32(number) };
    f64 => |number| if number.is_nan() { ValueData::Missing } else { ValueData::Number(FeatureType::Number, number) };
    &str => |text| ValueData::Text(text.into());
    String => |text| ValueData::Text(text.into());
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self(ValueData::List(items.into_iter().map(Into::into).collect()))
    }
}
