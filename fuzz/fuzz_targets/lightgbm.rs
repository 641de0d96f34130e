//! A model file in LightGBM text.
#![no_main]

use arrow_gbm::{Model, Options};
use arrow_gbm_fuzz::{allowed, exercise};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Some(model) = allowed(Model::from_lightgbm(file, &Options::new())) {
        exercise(&model);
    }
});
