//! A model as bytes: magic, format version and digest, then its parts in the postcard encoding.

use xxhash_rust::xxh3::xxh3_128;

use super::Model;
use crate::error::{ensure, error};
use crate::{Result, limits};

const MAGIC: &[u8; 8] = b"ARROWGBM";
const VERSION: u32 = 1;

impl Model {
    /// Whether the bytes begin as a stored model does. [`Model::from_bytes`] checks the rest.
    pub fn is_model(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads and checks a stored model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (_, body) = verified_digest(bytes)?;
        let (parts, rest) = postcard::take_from_bytes(body).map_err(|e| error!(Model, "the model is damaged: {e}"))?;
        ensure!(rest.is_empty(), Model, "the model is damaged: {} bytes follow its end", rest.len());
        Self::new(parts)
    }

    /// The stored form, which every later release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(&self.parts).expect("lists of known length always encode");
        [MAGIC.as_slice(), &VERSION.to_le_bytes(), &xxh3_128(&body).to_le_bytes(), &body].concat()
    }
}

/// Checks the header against the body, and returns the digest and the body.
pub(crate) fn verified_digest(bytes: &[u8]) -> Result<(u128, &[u8])> {
    let (size, limit) = (bytes.len(), limits::MODEL_BYTES);
    let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| {
        error!(Model, "these {size} bytes are not a gbm model. Pass the result of training or of an import.")
    })?;
    ensure!(size <= limit, Limit, "a model of {size} bytes is past the limit of {limit}");
    let cut_short = || error!(Model, "the model is damaged: it is cut short at {size} bytes");
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let version = u32::from_le_bytes(*version);
    ensure!(
        version == VERSION,
        Model,
        "the model has format version {version}, and this release reads version {VERSION}. \
         Upgrade to the release that wrote it."
    );
    let (digest, body) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let digest = u128::from_le_bytes(*digest);
    ensure!(
        digest == xxh3_128(body),
        Model,
        "the model is damaged: its digest does not match its contents. Restore it or train it again."
    );
    Ok((digest, body))
}
