//! A model as bytes: magic, format version and digest, then a body in that version's layout.
//!
//! The bodies have structs of their own, so the model in memory may change without changing what is stored.

mod bags;
mod distributions;
mod intervals;
mod stored;
mod v1;
mod v2;

use gbm_base::{Result, ensure, error, limits};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::Model;

const MAGIC: &[u8; 8] = b"ARROWGBM";
const VERSION: u32 = 2;

impl Model {
    /// Whether the bytes begin as a stored model does. [`Model::from_bytes`] checks the rest.
    pub fn is_model(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads and checks a stored model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Verified::new(bytes)?.model()
    }

    /// The stored form, which every later release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = v2::write(&self.data);
        [MAGIC.as_slice(), &VERSION.to_le_bytes(), &xxh3_128(&body).to_le_bytes(), &body].concat()
    }
}

/// A stored model whose header agrees with its body.
pub struct Verified<'a> {
    version: u32,
    digest: u128,
    body: &'a [u8],
}

impl<'a> Verified<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let (size, limit) = (bytes.len(), limits::MODEL_BYTES);
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| {
            error!(Model, "these {size} bytes are not a gbm model. Pass the result of training or of an import.")
        })?;
        ensure!(size <= limit, Limit, "a model of {size} bytes is past the limit of {limit}");
        let cut_short = || error!(Model, "the model is damaged: it is cut short at {size} bytes");
        let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let version = u32::from_le_bytes(*version);
        ensure!(
            (1..=VERSION).contains(&version),
            Model,
            "the model has format version {version}, and this release reads versions 1 to {VERSION}. \
             Upgrade to the release that wrote it."
        );
        let (digest, body) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let digest = u128::from_le_bytes(*digest);
        ensure!(
            digest == xxh3_128(body),
            Model,
            "the model is damaged: its digest does not match its contents. Restore it or train it again."
        );
        Ok(Self { version, digest, body })
    }

    /// A number that is the same for the same bytes, and otherwise differs.
    pub fn identity(&self) -> u128 {
        self.digest ^ u128::from(self.version)
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    pub fn model(&self) -> Result<Model> {
        Model::new(if self.version == 1 { v1::read(self.body)? } else { v2::read(self.body)? })
    }
}

/// Reads a value that fills `bytes`.
fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|e| error!(Model, "the model is damaged: {e}"))?;
    ensure!(rest.is_empty(), Model, "the model is damaged: {} bytes follow its end", rest.len());
    Ok(value)
}
