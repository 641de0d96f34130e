//! Gives prediction one way to read a feature, whether its values are in an Arrow column or in a slice of [`Value`]s.

use std::sync::Arc;

use arrow_array::builder::{Float64Builder, LargeListBuilder, LargeStringBuilder, MapBuilder};
use arrow_array::{ArrayRef, LargeStringArray};

use super::{
    CategoryLookup, Column, ColumnReader, FeatureType, MISSING_CODE, Rows, TokenSets, Value, ValueData, Vocabulary,
    text_at,
};

/// The values of one feature at prediction time.
#[derive(Clone, Copy)]
pub enum FeatureInput<'a> {
    Column(&'a ColumnReader<'a>),
    /// A row's value is `values[row * stride]`, so a stride of 0 gives every row the first value.
    Values {
        values: &'a [Value],
        stride: usize,
    },
}

impl<'a> FeatureInput<'a> {
    /// An input that is missing on every row.
    pub const MISSING: Self = Self::Values { values: NULL, stride: 0 };

    /// Returns an input that has the same value on every row.
    #[inline]
    pub fn constant(value: &'a Value) -> Self {
        Self::Values { values: std::slice::from_ref(value), stride: 0 }
    }

    /// Writes the number on each of `rows` to `out`, with NaN for a missing value.
    #[inline]
    pub fn fill(self, rows: &Rows, out: &mut [f64]) {
        match self {
            Self::Column(reader) => reader.fill(rows, out),
            Self::Values { values, stride } => fill_from_values(values, stride, rows, out, Value::number),
        }
    }

    /// Writes the category code of each of `rows` to `out`.
    #[inline]
    pub fn fill_codes(self, lookup: &CategoryLookup, rows: &Rows, out: &mut [u32]) {
        match self {
            Self::Column(reader) => lookup.fill(reader, rows, out),
            Self::Values { values, stride } => fill_from_values(values, stride, rows, out, |value| lookup.code(value)),
        }
    }

    /// Returns the tokens of each of `rows`. `feature_type` says whether the feature is free text, tags or maps.
    pub fn token_sets(self, feature_type: FeatureType, vocabulary: &Vocabulary, rows: &Rows) -> TokenSets {
        let values = match self {
            Self::Column(reader) => return TokenSets::read(reader, rows, vocabulary),
            Self::Values { values, stride } => (0..rows.len()).map(move |index| &values[rows.get(index) * stride]),
        };
        let array: ArrayRef = if feature_type == FeatureType::Text {
            Arc::new(values.map(Value::text).collect::<LargeStringArray>())
        } else if feature_type == FeatureType::Map {
            let mut maps = MapBuilder::new(None, LargeStringBuilder::new(), Float64Builder::new());
            for Value(value) in values {
                if let ValueData::Map(entries) = value {
                    maps.keys().extend(entries.iter().map(|(key, _)| Some(key)));
                    maps.values().extend(entries.iter().map(|&(_, number)| Some(number)));
                }
                maps.append(matches!(value, ValueData::Map(_))).expect("each key has a value");
            }
            Arc::new(maps.finish())
        } else {
            let mut lists = LargeListBuilder::new(LargeStringBuilder::new());
            values.for_each(|value| lists.append_option(value.items().map(|items| items.iter().map(Value::tag))));
            Arc::new(lists.finish())
        };
        let column = Column::new("", array);
        let reader = ColumnReader::feature(&column).expect("text, tags and maps are features");
        TokenSets::read(&reader, &Rows::Range(0..rows.len()), vocabulary)
    }

    /// Returns the value on one row. The feature must not hold tags or maps.
    pub fn value(self, row: usize) -> Value {
        match self {
            Self::Values { values, stride } => values[row * stride].clone(),
            Self::Column(reader) if reader.feature_type == FeatureType::Text => {
                let (chunk, index) = reader.column.locate(row);
                text_at(chunk, index).into()
            }
            Self::Column(reader) => {
                let mut number = [0.0];
                reader.fill(&Rows::Range(row..row + 1), &mut number);
                reader.to_value(number[0])
            }
        }
    }

    /// Returns the rows whose value is present but is not one of the categories in `lookup`.
    pub fn unseen_category_rows(self, lookup: &CategoryLookup, rows: &Rows) -> impl Iterator<Item = usize> {
        let mut codes = vec![0; rows.len()];
        self.fill_codes(lookup, rows, &mut codes);
        let uncoded = codes.into_iter().enumerate().filter(|(_, code)| *code == MISSING_CODE);
        uncoded.map(|(index, _)| rows.get(index)).filter(move |&row| !self.is_missing(row))
    }

    /// Returns whether the value on one row is missing. The feature must not hold tags or maps.
    pub fn is_missing(self, row: usize) -> bool {
        match self {
            Self::Column(reader) if reader.feature_type == FeatureType::Text => {
                let (chunk, index) = reader.column.locate(row);
                text_at(chunk, index).is_none()
            }
            _ => self.value(row).feature_type().is_none(),
        }
    }
}

const NULL: &[Value] = &[Value::NULL];

#[inline(always)]
fn fill_from_values<T>(values: &[Value], stride: usize, rows: &Rows, out: &mut [T], read: impl Fn(&Value) -> T) {
    out.iter_mut().enumerate().for_each(|(index, slot)| *slot = read(&values[rows.get(index) * stride]));
}
