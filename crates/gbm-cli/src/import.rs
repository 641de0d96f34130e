//! `gbm import`: converts a LightGBM or XGBoost model to a Parquet file with one row and a `model` column.

use std::sync::Arc;

use arrow_gbm::{Model, Options};
use clap::Args;
use datafusion::arrow::array::{ArrayRef, BinaryViewArray, RecordBatch};
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use gbm_session::{connect_store, default_state};
use object_store::ObjectStoreExt;

#[derive(Args)]
pub struct Import {
    /// LightGBM's text, or XGBoost's JSON or UBJSON
    file: String,
    /// The Parquet file to write
    out: String,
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
        let (file, state) = (&self.file, default_state(None)?);
        let bytes = read(file, &state).await.map_err(|error| exec_datafusion_err!("cannot read {file}: {error}"))?;
        let options = Options::new()
            .with("features", self.features)
            .with("labels", self.labels)
            .with("categories", self.categories)
            .with("offset", self.offset);
        // Both of XGBoost's formats start with a brace.
        let is_xgboost = bytes.trim_ascii_start().starts_with(b"{");
        let parse = if is_xgboost { Model::from_xgboost } else { Model::from_lightgbm };
        let model = parse(&bytes, &options).map_err(|error| exec_datafusion_err!("cannot import {file}: {error}"))?;
        save(&model, &self.out, &state).await?;
        println!("{model}");
        model.notes().for_each(|note| eprintln!("Note: {note}"));
        Ok(())
    }
}

/// Reads a local file or a URL.
async fn read(location: &str, state: &SessionState) -> Result<Vec<u8>> {
    if !location.contains("://") {
        return Ok(std::fs::read(location)?);
    }
    connect_store(location, &[], state).await?;
    let url = ListingTableUrl::parse(location)?;
    Ok(state.runtime_env().object_store(&url)?.get(url.prefix()).await?.bytes().await?.into())
}

/// Writes a model file atomically, as `COPY` does.
async fn save(model: &Model, location: &str, state: &SessionState) -> Result<()> {
    connect_store(location, &[], state).await?;
    let column: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([model.to_bytes()]));
    let ctx = SessionContext::new_with_state(state.clone());
    let rows = ctx.read_batch(RecordBatch::try_from_iter([("model", column)])?)?.into_unoptimized_plan();
    ctx.execute_logical_plan(gbm_files::copy_to_parquet_file(rows, location, state)?).await?.collect().await?;
    Ok(())
}
