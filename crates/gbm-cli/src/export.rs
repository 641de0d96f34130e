//! `gbm export`: writes the model in a model file as ONNX.

use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_gbm::Model;
use clap::Args;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use gbm_session::{connect_store, default_state};

#[derive(Args)]
pub struct Export {
    /// A Parquet file with one row and a `model` column
    model: String,
    /// The file to write, whose name ends with .onnx
    file: PathBuf,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let (source, file) = (&self.model, self.file.display());
        if !self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            return exec_err!("the name {file} must end with .onnx. For SQL or LightGBM's format, query gbm_export");
        }
        let model =
            load(source).await.map_err(|error| exec_datafusion_err!("cannot read {source}: {}", error.message()))?;
        let onnx = model.to_onnx().map_err(|error| exec_datafusion_err!("{error}"))?;
        replace(&self.file, &onnx).map_err(|error| exec_datafusion_err!("cannot write {file}: {error}"))
    }
}

async fn load(location: &str) -> Result<Model> {
    let state = default_state(None)?;
    connect_store(location, &[], &state).await?;
    let options = ParquetReadOptions::default().file_extension("");
    let table = SessionContext::new_with_state(state).read_parquet(location, options).await?;
    let batches = table.select_columns(&["model"])?.limit(0, Some(2))?.collect().await?;
    let columns =
        batches.iter().map(|batch| cast(batch.column(0), &DataType::BinaryView)).collect::<Result<Vec<_>, _>>()?;
    match Vec::from_iter(columns.iter().flat_map(|column| column.as_binary_view()))[..] {
        [Some(bytes)] => Model::from_bytes(bytes).map_err(|error| exec_datafusion_err!("{error}")),
        [] | [None] => exec_err!("it holds no model"),
        _ => exec_err!("it holds several models. Copy one to a file of its own"),
    }
}

/// Writes a file whole or not at all.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(Path::new(".")), create)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
