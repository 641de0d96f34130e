//! The finished files of a `COPY`, and the existing files that they replace.

use std::fs::File;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::spool::Draft;
use crate::versions::FileCopy;

#[derive(Clone)]
pub(crate) struct Publication {
    pub destination: Arc<Destination>,
    pub store: Arc<dyn ObjectStore>,
    pub drafts: Vec<Draft>,
    /// The files that the drafts replace.
    pub old_files: Vec<ObjectMeta>,
    /// The drafts as ordinary files, which are made only if their own transaction reads them.
    pub readable_drafts: Arc<Mutex<Option<Arc<TempDir>>>>,
}

impl Publication {
    /// Returns the location that a draft will have in the store.
    pub fn location_of(&self, draft: &Draft) -> Result<Location> {
        let (base, is_folder) = (self.destination.url.prefix(), self.destination.is_folder);
        Ok(if is_folder { Location::parse(format!("{base}/{}", draft.path))? } else { base.clone() })
    }

    /// Returns what the store will hold after the publication, at each location that it changes.
    pub fn new_versions(&self) -> Result<Vec<(Location, Option<FileCopy>)>> {
        let mut readable = self.readable_drafts.lock();
        let folder = match &*readable {
            Some(folder) => folder,
            None => {
                let folder = tempfile::tempdir()?;
                for (number, draft) in self.drafts.iter().enumerate() {
                    draft.copy_to(0..u64::MAX, &mut File::create_new(folder.path().join(number.to_string()))?)?;
                }
                readable.insert(Arc::new(folder))
            }
        };
        let mut versions = Vec::from_iter(self.old_files.iter().map(|file| (file.location.clone(), None)));
        for (number, draft) in self.drafts.iter().enumerate() {
            versions.push((self.location_of(draft)?, Some(FileCopy { folder: folder.clone(), number })));
        }
        Ok(versions)
    }
}

pub(super) fn check_cancelled(cancelled: &CancellationToken) -> Result<()> {
    if cancelled.is_cancelled() { exec_err!("the statement was cancelled") } else { Ok(()) }
}
