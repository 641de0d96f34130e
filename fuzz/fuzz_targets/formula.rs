//! A loss as text, which is parsed, differentiated and then used to train on a few rows with each link.
#![no_main]

use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_gbm::{Column, Options};
use arrow_gbm_fuzz::{allowed, exercise, numbers};

libfuzzer_sys::fuzz_target!(|loss: &str| {
    let target = Column::new("y", Arc::new(Float64Array::from(vec![0.1, 0.9, 0.2, 0.8, 1.0, 0.3, 0.7, 0.5])));
    for link in ["identity", "log", "logit"] {
        let options = Options::new().with("loss", loss).with("link", link).with("n_trees", 2).with("min_leaf_rows", 1);
        if let Some(model) = allowed(arrow_gbm::train(&target, &[numbers("x")], &options, &())).flatten() {
            exercise(&model);
        }
    }
});
