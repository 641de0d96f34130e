//! A model file in XGBoost JSON or UBJSON.
#![no_main]

use arrow_gbm::{Model, Options};
use arrow_gbm_fuzz::{allowed, exercise};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Some(model) = allowed(Model::from_xgboost(file, &Options::new())) {
        exercise(&model);
    }
});
