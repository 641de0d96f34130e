//! Reads a model file without Polars, whose reader would hang in a forked child.

use std::fs::File;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

/// Returns the bytes of the one model in a file. An error is worded to follow the file's name, as in "holds no model".
pub fn read(file: File) -> Result<Vec<u8>, String> {
    let unreadable = |error: ParquetError| {
        format!(
            "is not a model file, which is a Parquet table: {error}. \
             Another library's model needs Model.from_lightgbm or Model.from_xgboost."
        )
    };
    let reader = SerializedFileReader::new(file).map_err(unreadable)?;
    let metadata = reader.metadata().file_metadata();
    let (schema, rows) = (metadata.schema(), metadata.num_rows());
    let no_column = || {
        let names: Vec<_> = schema.get_fields().iter().map(|field| format!("'{}'", field.name())).collect();
        format!("has no Binary column named 'model'. Its columns are [{}].", names.join(", "))
    };
    let column = schema.get_fields().iter().find(|field| field.name() == "model").ok_or_else(no_column)?;
    let projection =
        Type::group_type_builder(schema.name()).with_fields(vec![column.clone()]).build().map_err(unreadable)?;
    let first_row = reader.get_row_iter(Some(projection)).map_err(unreadable)?.with_batch_size(1).next();
    match first_row.transpose().map_err(unreadable)?.and_then(|row| row.into_columns().pop()) {
        Some((_, Field::Bytes(_) | Field::Null)) if rows > 1 => {
            Err("holds several models. Read it with pl.read_parquet and pass one to Model().".into())
        }
        Some((_, Field::Bytes(model))) => Ok(model.data().into()),
        None | Some((_, Field::Null)) => Err("holds no model. Training gives none when it has no usable row.".into()),
        Some(_) => Err(no_column()),
    }
}
