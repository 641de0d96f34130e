//! Encodes and decodes single values with postcard.

use gbm_base::{Result, ensure, error};
use serde::{Deserialize, Serialize};

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("lists of known length always encode")
}

/// Decodes a value, which must use all of `bytes`.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|e| error!(Model, "the model is damaged: {e}"))?;
    ensure!(rest.is_empty(), Model, "the model is damaged: {} bytes follow its end", rest.len());
    Ok(value)
}
