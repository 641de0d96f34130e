//! Writes and verifies a stored model's header: 8 magic bytes, the format version in 4 bytes, and a digest of the body
//! in 16 bytes. The numbers are little-endian.

use gbm_base::{Result, ensure, error, limits};
use xxhash_rust::xxh3::xxh3_128;

use super::{v1, v2};
use crate::Model;

const MAGIC: &[u8; 8] = b"ARROWGBM";
const VERSION: u32 = 2;
/// The magic bytes, the version and the digest.
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>() + size_of::<u128>();

impl Model {
    /// Returns whether the bytes begin like a stored model. [`Model::from_bytes`] checks the rest.
    pub fn is_model(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads and checks a stored model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        StoredModel::verify(bytes)?.decode()
    }

    /// Returns the stored form, which every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = v2::write(&self.data);
        [MAGIC.as_slice(), &VERSION.to_le_bytes(), &xxh3_128(&body).to_le_bytes(), &body].concat()
    }

    /// Returns the size of the stored form that the model was read from, or else of the one that it would write.
    pub fn stored_size(&self) -> usize {
        self.stored_bytes.unwrap_or_else(|| self.to_bytes().len())
    }
}

/// A stored model whose digest has been verified, but whose body has not been decoded.
pub struct StoredModel<'a> {
    version: u32,
    digest: u128,
    body: &'a [u8],
}

impl<'a> StoredModel<'a> {
    /// Checks the header, and that the digest matches the body.
    pub fn verify(bytes: &'a [u8]) -> Result<Self> {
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

    /// Returns a hash that identifies the stored bytes, for use as a cache key.
    pub fn identity(&self) -> u128 {
        self.digest ^ u128::from(self.version)
    }

    /// Returns the size of the body in bytes.
    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// Decodes the body and checks the model.
    pub fn decode(&self) -> Result<Model> {
        let data = if self.version == 1 { v1::read(self.body)? } else { v2::read(self.body)? };
        let mut model = Model::try_new(data)?;
        model.stored_bytes = Some(HEADER_BYTES + self.body.len());
        Ok(model)
    }
}
