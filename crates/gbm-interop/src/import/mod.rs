//! Imports the models of other libraries. A reader for each library parses its file into a `ParsedModel`, and one
//! converter turns that into a [`Model`].
//!
//! Files are untrusted. Reading one takes memory in proportion to its size. If a model uses something that our models
//! cannot express, the error names it.

mod convert;
mod errors;
mod json;
mod lightgbm;
mod pandas;
mod parsed;
mod ubjson;
mod xgboost;

use gbm_base::threads::catch_panics_fork_safe;
use gbm_base::{Result, ensure, limits};
use gbm_model::options::declared::IMPORTING;
use gbm_model::{Model, Options};
use parsed::ParsedModel;

/// Imports a LightGBM text model.
pub fn from_lightgbm(file: &[u8], options: &Options) -> Result<Model> {
    import(file, options, lightgbm::read)
}

/// Imports an XGBoost model in JSON or UBJSON.
pub fn from_xgboost(file: &[u8], options: &Options) -> Result<Model> {
    import(file, options, xgboost::read)
}

fn import(file: &[u8], options: &Options, read: fn(&[u8]) -> Result<ParsedModel>) -> Result<Model> {
    let options = options.check(&[IMPORTING])?;
    let (size, limit) = (file.len(), limits::MODEL_BYTES);
    ensure!(size <= limit, Limit, "a model file of {size} bytes is past the limit of {limit}");
    catch_panics_fork_safe(|| convert::convert_model(read(file)?, &options, size))
}
