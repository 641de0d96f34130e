//! One feature's values at prediction, from a column or from loose values.

use std::sync::Arc;

use arrow_array::builder::{LargeListBuilder, LargeStringBuilder};
use arrow_array::{ArrayRef, LargeStringArray};

use super::{Column, FeatureType, Lookup, MISSING, Rows, Source, TokenSets, Value, Vocabulary, text_at};

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Column(&'a Source<'a>),
    /// A row's value is at its number times the step. With a step of 0, all rows have the first.
    Values(&'a [Value], usize),
}

impl<'a> Input<'a> {
    pub const MISSING: Self = Self::Values(NULL, 0);

    /// One value on every row.
    pub fn constant(value: &'a Value) -> Self {
        Self::Values(std::slice::from_ref(value), 0)
    }

    /// Writes the number on each of `rows`, or NaN.
    #[inline]
    pub fn fill(self, rows: &Rows, out: &mut [f64]) {
        match self {
            Self::Column(source) => source.fill(rows, out),
            Self::Values(values, step) => each(values, step, rows, out, Value::number),
        }
    }

    /// Writes the code of the category on each of `rows`.
    pub fn fill_codes(self, lookup: &Lookup, rows: &Rows, out: &mut [u32]) {
        match self {
            Self::Column(source) => lookup.fill(source, rows, out),
            Self::Values(values, step) => each(values, step, rows, out, |value| lookup.code(value)),
        }
    }

    /// The terms on some rows of free text, if that is the `type`, or of tags.
    pub fn bags(self, feature_type: FeatureType, vocabulary: &Vocabulary, rows: &Rows) -> TokenSets {
        let values = match self {
            Self::Column(source) => return TokenSets::read(source, rows, vocabulary),
            Self::Values(values, step) => (0..rows.len()).map(move |index| &values[rows.get(index) * step]),
        };
        let array: ArrayRef = if feature_type == FeatureType::Text {
            Arc::new(values.map(Value::text).collect::<LargeStringArray>())
        } else {
            let mut lists = LargeListBuilder::new(LargeStringBuilder::new());
            values.for_each(|value| lists.append_option(value.items().map(|items| items.iter().map(Value::tag))));
            Arc::new(lists.finish())
        };
        let column = Column::new("", array);
        let source = Source::new(&column, "feature").expect("text and lists of it are features");
        TokenSets::read(&source, &Rows::Range(0..rows.len()), vocabulary)
    }

    /// The value on one row of a feature that is not tags.
    pub fn value(self, row: usize) -> Value {
        match self {
            Self::Values(values, step) => values[row * step].clone(),
            Self::Column(source) if source.feature_type == FeatureType::Text => {
                let (chunk, place) = source.column.locate(row);
                text_at(chunk, place).into()
            }
            Self::Column(source) => {
                let mut number = [0.0];
                source.fill(&Rows::Range(row..row + 1), &mut number);
                source.value_of(number[0])
            }
        }
    }

    /// The rows that have a category, but none that `lookup` knows.
    pub fn unknown(self, lookup: &Lookup, rows: &Rows) -> impl Iterator<Item = usize> {
        let mut codes = vec![0; rows.len()];
        self.fill_codes(lookup, rows, &mut codes);
        let uncoded = codes.into_iter().enumerate().filter(|(_, code)| *code == MISSING);
        uncoded.map(|(index, _)| rows.get(index)).filter(move |&row| !self.is_missing(row))
    }

    /// Of a feature that is not tags.
    pub fn is_missing(self, row: usize) -> bool {
        match self {
            Self::Column(source) if source.feature_type == FeatureType::Text => {
                let (chunk, place) = source.column.locate(row);
                text_at(chunk, place).is_none()
            }
            _ => self.value(row).feature_type().is_none(),
        }
    }
}

const NULL: &[Value] = &[Value::NULL];

#[inline(always)]
fn each<T>(values: &[Value], step: usize, rows: &Rows, out: &mut [T], read: impl Fn(&Value) -> T) {
    out.iter_mut().enumerate().for_each(|(index, slot)| *slot = read(&values[rows.get(index) * step]));
}
