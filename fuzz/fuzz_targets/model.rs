//! A stored model with its digest put right, so that the checks behind the digest are reached.
#![no_main]

use arrow_gbm::Model;
use arrow_gbm_fuzz::{allowed, exercise};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    allowed(Model::from_bytes(file));
    let Some((header, body)) = file.split_at_checked(28) else { return };
    let digest = xxhash_rust::xxh3::xxh3_128(body).to_le_bytes();
    if let Some(model) = allowed(Model::from_bytes(&[&header[..12], &digest, body].concat())) {
        exercise(&model);
    }
});
