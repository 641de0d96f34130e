//! A database: its latest catalog, and the place where its rows and models are kept.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryPool;
use parking_lot::Mutex;

use crate::catalog::{Catalog, Changes};
use crate::folder::Folder;
use crate::locks::Locks;
use crate::models::{ModelFacts, ModelVersion};
use crate::rows::writer::SegmentWriter;

/// The default is an empty database in memory, which keeps nothing.
#[derive(Default)]
pub struct Database {
    folder: Option<Folder>,
    latest: Mutex<Arc<Catalog>>,
    /// Held during a commit. Readers do not wait for it.
    committing: Mutex<()>,
    pub(crate) locks: Arc<Locks>,
}

impl Database {
    /// Opens the database in a folder, or creates one there. No other process can open it until this one is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        let (folder, catalog) = Folder::open(path)
            .map_err(|cause| exec_datafusion_err!("cannot open the database {}: {cause}", path.display()))?;
        Ok(Self { folder: Some(folder), latest: Arc::new(catalog).into(), ..Self::default() })
    }

    /// Returns the canonical path of the folder, if there is one.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(|folder| folder.path.as_path())
    }

    /// Returns a writer for the rows of a table. Rows that stay in memory are counted in `pool`.
    pub fn segment_writer(&self, columns: SchemaRef, pool: &Arc<dyn MemoryPool>) -> SegmentWriter<'_> {
        SegmentWriter::new(columns, self.folder.as_ref().map(|folder| &folder.data), pool)
    }

    /// Stores a model, which lasts once a transaction has committed it under a name.
    pub fn store_model(&self, model: &[u8], facts: ModelFacts, pool: &Arc<dyn MemoryPool>) -> Result<ModelVersion> {
        ModelVersion::store(model, facts, self.folder.as_ref().map(|folder| &folder.data), pool)
    }

    pub(crate) fn latest(&self) -> Arc<Catalog> {
        self.latest.lock().clone()
    }

    /// Applies changes, if `check` accepts the catalog before them and the one after.
    pub(crate) fn commit(
        &self,
        changes: &Changes,
        check: impl Fn(&Arc<Catalog>, &Catalog) -> Result<()>,
    ) -> Result<()> {
        let _committing = self.committing.lock();
        let old = self.latest();
        let new = old.with_changes(changes);
        check(&old, &new)?;
        if let Some(folder) = &self.folder {
            folder.commit(&old, changes)?;
        }
        *self.latest.lock() = Arc::new(new);
        Ok(())
    }
}
