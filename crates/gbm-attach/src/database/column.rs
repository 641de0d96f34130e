//! Describes how one column of an attached table is read.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use gbm_postgres_types::strict_cast;

/// The number of rows that are read to find whether a numeric column needs a wider type than it declares.
pub const SAMPLED_ROWS: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// The expression that selects the column.
    pub sql: String,
    /// The type in which the database sends the values.
    pub sent_type: DataType,
    /// The type that queries see.
    pub data_type: DataType,
    /// Converts values from `sent_type` to `data_type`, and fails on a value that does not fit.
    pub convert: fn(&dyn Array, &DataType) -> Result<ArrayRef>,
    /// The expression to use in filters. It is `None` if the database compares these values differently from
    /// DataFusion.
    pub filter_sql: Option<String>,
    /// The labels in their declared order, if the column is an enum.
    pub enum_labels: Option<Arc<[String]>>,
}

impl Column {
    /// Returns a column that is converted by a cast, and whose comparisons are not sent to the database.
    pub fn new(name: &str, sql: String, sent_type: DataType, data_type: DataType) -> Self {
        Self { name: name.into(), sql, sent_type, data_type, convert: strict_cast, filter_sql: None, enum_labels: None }
    }
}

pub fn arrow_schema(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}
