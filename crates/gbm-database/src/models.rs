//! A model that is kept under a name, with all its versions.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryViewBuilder};
use datafusion::arrow::buffer::Buffer;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use serde::{Deserialize, Serialize};

use crate::folder::data_file::{DataFile, DataFolder, MODEL_EXTENSION};

#[derive(Clone, Default)]
pub struct NamedModel {
    /// Versions are numbered from 1, so version `n` is at index `n - 1`.
    pub versions: Vec<Arc<ModelVersion>>,
    /// The number of the version that the plain name stands for.
    pub current: usize,
}

impl NamedModel {
    pub fn version(&self, number: usize) -> Option<&ModelVersion> {
        self.versions.get(number.checked_sub(1)?).map(Arc::as_ref)
    }
}

/// What is known about a version without reading the model.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelFacts {
    /// In microseconds since 1970.
    pub created: i64,
    pub rows: Option<i64>,
    pub validation_loss: Option<f64>,
    /// The `CREATE MODEL` statement.
    pub sql: String,
    /// By each feature's name.
    pub computed_features: BTreeMap<String, ComputedFeature>,
}

/// How training computed a feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct ComputedFeature {
    pub sql: String,
    /// The Arrow type of each column that it reads, written as for `arrow_cast`.
    pub column_types: BTreeMap<String, String>,
    /// The zone in which it was computed, if its value depends on that.
    pub time_zone: Option<String>,
}

pub struct ModelVersion {
    pub facts: ModelFacts,
    pub(crate) contents: ModelContents,
}

pub(crate) enum ModelContents {
    Memory { bytes: Buffer, _reservation: MemoryReservation },
    File(DataFile),
}

impl ModelVersion {
    /// Stores a model in a new file, or without a folder in memory that `pool` grants.
    pub(crate) fn store(
        model: &[u8],
        facts: ModelFacts,
        folder: Option<&DataFolder>,
        pool: &Arc<dyn MemoryPool>,
    ) -> Result<Self> {
        let contents = match folder {
            Some(folder) => {
                let (mut file, mut handle) = folder.create(MODEL_EXTENSION)?;
                handle.write_all(model).map_err(|cause| folder.write_error(cause))?;
                file.bytes = model.len() as u64;
                ModelContents::File(file)
            }
            None => {
                let _reservation = MemoryConsumer::new("a named model").register(pool);
                _reservation.try_grow(model.len())?;
                ModelContents::Memory { bytes: model.into(), _reservation }
            }
        };
        Ok(Self { facts, contents })
    }

    pub fn n_bytes(&self) -> u64 {
        match &self.contents {
            ModelContents::Memory { bytes, .. } => bytes.len() as u64,
            ModelContents::File(file) => file.bytes,
        }
    }

    /// Returns the model as an array of one view. Every call gives a view of the same memory, and copies nothing.
    pub fn to_array(&self) -> Result<ArrayRef> {
        let bytes = match &self.contents {
            ModelContents::Memory { bytes, .. } => bytes.clone(),
            ModelContents::File(file) => file.contents()?,
        };
        let (mut builder, length) = (BinaryViewBuilder::with_capacity(1), bytes.len() as u32);
        let block = builder.append_block(bytes);
        builder.try_append_view(block, 0, length)?;
        Ok(Arc::new(builder.finish()))
    }

    pub(crate) fn file(&self) -> Option<&DataFile> {
        if let ModelContents::File(file) = &self.contents { Some(file) } else { None }
    }
}
