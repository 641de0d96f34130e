//! Converts arrays without losing values.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, LargeStringBuilder};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::error::Result;

/// Casts an array, and fails on a value that does not fit. Arrow's default cast would make that value NULL.
pub fn strict_cast(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Returns each value as JSON text, in a `Utf8View` array. A NULL value stays NULL.
pub fn to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, values, &options)?;
    let (mut texts, mut text) = (LargeStringBuilder::new(), Vec::new());
    for row in 0..values.len() {
        text.clear();
        if !encoder.is_null(row) {
            encoder.encode(row, &mut text);
        }
        texts.append_option(Some(String::from_utf8_lossy(&text)).filter(|text| !text.is_empty()));
    }
    strict_cast(&texts.finish(), &DataType::Utf8View)
}
