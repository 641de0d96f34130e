//! `gbm import`: a LightGBM or XGBoost model becomes a Parquet table with one row and a `model` column.

use std::path::PathBuf;

use arrow_gbm::{Model, Options};
use clap::Args;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use crate::model_files::save;
use crate::stores::Object;

#[derive(Args)]
pub struct Import {
    /// LightGBM's text, or XGBoost's JSON or UBJSON
    file: PathBuf,
    /// The Parquet file to write
    out: PathBuf,
    /// The names of the features, in the model's order
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    features: Option<Vec<String>>,
    /// A classifier's labels, in the order of its classes
    #[arg(long, value_delimiter = ',', value_name = "LABEL,...")]
    labels: Option<Vec<String>>,
    /// Each categorical feature's values, in the order of their codes: {"cut": ["Fair", "Good"]}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    categories: Option<serde_json::Value>,
    /// The model was trained with a base_margin or an init_score, which prediction then needs as its offset
    #[arg(long)]
    offset: bool,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let (file, out) = (self.file.display(), self.out.display());
        let bytes = match Object::on_s3(&self.file)? {
            Some(object) => object.read().await.map_err(std::io::Error::from),
            None => std::fs::read(&self.file),
        };
        let bytes = bytes.map_err(|error| exec_datafusion_err!("cannot read {file}: {error}"))?;
        let options = Options::new()
            .with("features", self.features)
            .with("labels", self.labels)
            .with("categories", self.categories)
            .with("offset", self.offset);
        // Both of XGBoost's formats open with a brace.
        let read = if bytes.trim_ascii_start().starts_with(b"{") { Model::from_xgboost } else { Model::from_lightgbm };
        let model = read(&bytes, &options).map_err(|error| exec_datafusion_err!("cannot import {file}: {error}"))?;
        if let Some(object) = Object::on_s3(&self.out)? {
            let draft = tempfile::NamedTempFile::new()?.into_temp_path();
            save(&model, &draft)?;
            object.write(&draft).await?;
        } else {
            save(&model, &self.out).map_err(|error| exec_datafusion_err!("cannot write {out}: {error}"))?;
        }
        println!("{model}");
        model.notes().for_each(|note| eprintln!("Note: {note}"));
        Ok(())
    }
}
