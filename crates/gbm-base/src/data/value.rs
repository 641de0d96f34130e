//! One value that lies in no column.

use super::FeatureType;

/// One feature's value on one row, for `Model::predict_row`.
///
/// It is made with `into` from a number, a boolean, text, an `Option` of one, or a `Vec` of tags or of an embedding's
/// numbers. It scores as the same value in a column does.
#[derive(Clone, Debug, PartialEq)]
pub struct Value(pub Cell);

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// NULL or NaN, which suits a feature of any kind.
    Missing,
    Flag(bool),
    Integer(i64),
    Unsigned(u64),
    Float32(f32),
    /// Times of any kind are in seconds.
    Number(FeatureType, f64),
    Text(Box<str>),
    List(Box<[Value]>),
}

impl Value {
    /// A missing value.
    pub const NULL: Self = Self(Cell::Missing);

    /// A date or a timestamp, from the start of 1970. One with a time zone counts from that moment in UTC.
    pub fn timestamp(nanoseconds: i128) -> Self {
        Self::of_time(FeatureType::Timestamp, nanoseconds)
    }

    /// A time of day, from midnight.
    pub fn time(nanoseconds: i128) -> Self {
        Self::of_time(FeatureType::Time, nanoseconds)
    }

    /// A length of time.
    pub fn duration(nanoseconds: i128) -> Self {
        Self::of_time(FeatureType::Duration, nanoseconds)
    }

    /// It rounds as reading a column does.
    fn of_time(feature_type: FeatureType, nanoseconds: i128) -> Self {
        Self(Cell::Number(
            feature_type,
            (nanoseconds / 1_000_000_000) as f64 + (nanoseconds % 1_000_000_000) as f64 / 1e9,
        ))
    }

    /// `None` if it is missing.
    #[inline]
    pub fn feature_type(&self) -> Option<FeatureType> {
        Some(match self.0 {
            Cell::Missing => return None,
            Cell::Number(feature_type, _) => feature_type,
            Cell::Text(_) => FeatureType::Text,
            Cell::List(_) => FeatureType::Tags,
            _ => FeatureType::Number,
        })
    }

    /// NaN where there is none, and never -0.0.
    #[inline]
    pub fn number(&self) -> f64 {
        match self.0 {
            Cell::Number(_, number) => number + 0.0,
            Cell::Integer(integer) => integer as f64,
            Cell::Unsigned(integer) => integer as f64,
            Cell::Float32(number) => f64::from(number) + 0.0,
            Cell::Flag(flag) => flag.into(),
            _ => f64::NAN,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Cell::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// The tag that text or an integer is.
    pub fn tag(&self) -> Option<String> {
        match &self.0 {
            Cell::Integer(integer) => Some(integer.to_string()),
            Cell::Unsigned(integer) => Some(integer.to_string()),
            _ => self.text().map(String::from),
        }
    }

    pub fn items(&self) -> Option<&[Self]> {
        if let Cell::List(items) = &self.0 { Some(items) } else { None }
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
    bool => |flag| Cell::Flag(flag);
    i32 => |integer| Cell::Integer(integer.into());
    i64 => |integer| Cell::Integer(integer);
    u32 => |integer| Cell::Integer(integer.into());
    u64 => |integer| Cell::Unsigned(integer);
    f32 => |number| if number.is_nan() { Cell::Missing } else { Cell::Float32(number) };
    f64 => |number| if number.is_nan() { Cell::Missing } else { Cell::Number(FeatureType::Number, number) };
    &str => |text| Cell::Text(text.into());
    String => |text| Cell::Text(text.into());
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self(Cell::List(items.into_iter().map(Into::into).collect()))
    }
}
