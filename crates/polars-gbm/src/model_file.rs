//! Reads a model file without Polars, whose reader starts threads that a forked child would wait for in vain.

use std::fs::File;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

/// The one model in a file. An error is the rest of a sentence about the file.
pub fn read(file: File) -> Result<Vec<u8>, String> {
    let unreadable = |error: ParquetError| {
        format!(
            "is not a model file, which is a Parquet table: {error}. \
             Another library's model needs Model.from_lightgbm or Model.from_xgboost."
        )
    };
    let reader = SerializedFileReader::new(file).map_err(unreadable)?;
    let (schema, rows) = (reader.metadata().file_metadata().schema(), reader.metadata().file_metadata().num_rows());
    let no_column = || {
        let names: Vec<_> = schema.get_fields().iter().map(|field| format!("'{}'", field.name())).collect();
        format!("has no Binary column named 'model'. Its columns are [{}].", names.join(", "))
    };
    let column = schema.get_fields().iter().find(|field| field.name() == "model").ok_or_else(no_column)?;
    let only = Type::group_type_builder(schema.name()).with_fields(vec![column.clone()]).build().map_err(unreadable)?;
    let first = reader.get_row_iter(Some(only)).map_err(unreadable)?.with_batch_size(1).next();
    match first.transpose().map_err(unreadable)?.and_then(|row| row.into_columns().pop()) {
        Some((_, Field::Bytes(_) | Field::Null)) if rows > 1 => {
            Err("holds several models. Read it with pl.read_parquet and pass one to Model().".into())
        }
        Some((_, Field::Bytes(model))) => Ok(model.data().into()),
        None | Some((_, Field::Null)) => Err("holds no model. Training gives none when it has no usable row.".into()),
        Some(_) => Err(no_column()),
    }
}
