//! Converts Polars' chunks to the core's columns, and translates the types in the core's errors back to Polars' names.

use arrow_array::ArrayRef;
use arrow_gbm::Column;
use arrow_schema::DataType;
use polars_arrow::datatypes::ArrowDataType;
use polars_core::prelude::{DataType as PolarsType, PolarsResult};

use crate::bridge::{self, Chunk};
use crate::errors::compute_error;

/// Converts the inputs of one call, and records their types for [`Self::reword`].
#[derive(Default)]
pub struct ColumnConverter {
    non_numeric_inputs: Vec<InputType>,
    /// Whether 128-bit integers keep their exact values, rather than becoming floats.
    pub keeps_wide_integers: bool,
}

struct InputType {
    name: String,
    /// The type that the core sees.
    converted: DataType,
    /// The type that Polars sent.
    sent: ArrowDataType,
}

impl ColumnConverter {
    /// Returns the core's column for some chunks.
    pub fn convert(&mut self, name: &str, chunks: Vec<Chunk>) -> PolarsResult<Column> {
        let sent = chunks.first().map(|chunk| chunk.dtype().clone());
        let chunks: PolarsResult<Vec<ArrayRef>> =
            chunks.into_iter().map(|chunk| bridge::to_arrow(chunk, self.keeps_wide_integers)).collect();
        let chunks = chunks.map_err(|error| compute_error(format!("cannot read `{name}`: {error}")))?;
        if let Some((chunk, sent)) = chunks.first().filter(|chunk| !chunk.data_type().is_numeric()).zip(sent) {
            self.non_numeric_inputs.push(InputType { name: name.into(), converted: chunk.data_type().clone(), sent });
        }
        Ok(Column::chunked(name, chunks))
    }

    /// Replaces Arrow's type names in one of the core's messages with Polars' names, and adds any remedy for Polars.
    pub fn reword(&self, mut message: String) -> String {
        for InputType { name, converted, sent } in &self.non_numeric_inputs {
            if !message.contains(&format!("'{name}'")) {
                continue;
            }
            let polars_type = PolarsType::from_arrow_dtype(sent);
            for lead in ["the type", "its type is"] {
                message = message.replace(&format!("{lead} {converted}"), &format!("{lead} {polars_type:?}"));
            }
            if matches!(converted, DataType::Dictionary(..)) && message.contains("whose categories have no order") {
                let alias = format!("{name}_rank");
                message += &format!(" For the order of an Enum: pl.col({name:?}).to_physical().alias({alias:?}).");
            }
        }
        message
    }
}
