//! Model files: Parquet tables with a column of models.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_gbm::Model;
use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::{ArrowWriter, ProjectionMask};

/// Leaves the old file or the new one, never a part of either.
pub fn save(model: &Model, path: &Path) -> Result<()> {
    let column: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([model.to_bytes()]));
    let table = RecordBatch::try_from_iter([("model", column)])?;
    let folder = std::path::absolute(path)?.with_file_name("");
    let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    let mut writer = ArrowWriter::try_new(draft.as_file(), table.schema(), None)?;
    writer.write(&table)?;
    writer.close()?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

/// Whether a file has a column for models, and no model.
pub fn lacks_model(path: &Path) -> bool {
    first_values(path).is_ok_and(|values| !values.is_empty() && values.iter().all(Option::is_none))
}

/// Refuses to replace a file that holds a model with one that [lacks one](lacks_model). `old` may be a copy of `name`.
pub fn check_loss(old: &Path, name: impl Display) -> Result<()> {
    if old.is_file() && first_values(old).is_ok_and(|values| values.iter().flatten().any(|own| Model::is_model(own))) {
        return exec_err!(
            "the query gave no model, so {name} keeps the one that it has. Training gives none when no row is usable. \
             To replace the file all the same, delete it first"
        );
    }
    Ok(())
}

/// For each binary column of a Parquet file, its first value that is not NULL.
fn first_values(path: &Path) -> Result<Vec<Option<Vec<u8>>>> {
    let open = || Result::<_>::Ok(ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?);
    let first_value = |column: usize| {
        let file = open()?;
        let only = ProjectionMask::roots(file.parquet_schema(), [column]);
        for batch in file.with_projection(only).with_batch_size(16).build()? {
            let values = cast(batch?.column(0), &DataType::BinaryView)?;
            if let Some(bytes) = values.as_binary_view().iter().flatten().next() {
                return Ok(Some(bytes.to_vec()));
            }
        }
        Ok(None)
    };
    let schema = open()?.schema().clone();
    (0..schema.fields().len()).filter(|&column| schema.field(column).data_type().is_binary()).map(first_value).collect()
}
