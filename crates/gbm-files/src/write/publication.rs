//! The finished files of a `COPY`, and the existing files that they replace.

use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::spool::Draft;

pub(super) struct Publication {
    pub destination: Arc<Destination>,
    pub store: Arc<dyn ObjectStore>,
    pub drafts: Vec<Draft>,
    /// The files that the drafts replace.
    pub old_files: Vec<ObjectMeta>,
}

impl Publication {
    /// Returns the location that a draft will have in the store.
    pub fn location_of(&self, draft: &Draft) -> Result<Location> {
        let (base, is_folder) = (self.destination.url.prefix(), self.destination.is_folder);
        Ok(if is_folder { Location::parse(format!("{base}/{}", draft.path))? } else { base.clone() })
    }
}

pub(super) fn check_cancelled(cancelled: &CancellationToken) -> Result<()> {
    if cancelled.is_cancelled() { exec_err!("the statement was cancelled") } else { Ok(()) }
}
