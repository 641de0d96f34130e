//! Puts the files of a `COPY` in their place, on a task that outlives a cancelled statement so that it can clean up.

use std::sync::Arc;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{self as store, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use super::spool::Draft;
use super::{local, remote};

/// Each publication holds this for reading.
static PUBLICATIONS: RwLock<()> = RwLock::const_new(());

/// Waits until each `COPY` that was cancelled has removed what it had begun to publish. Call it before the process ends.
pub async fn wait_for_cleanup() {
    drop(PUBLICATIONS.write().await);
}

pub(super) struct Publication {
    pub destination: Arc<Destination>,
    pub store: Arc<dyn ObjectStore>,
    pub drafts: Vec<Draft>,
    /// The files that the drafts replace.
    pub old_files: Vec<ObjectMeta>,
}

impl Publication {
    /// Dropping the future undoes the work, unless its last step has begun.
    pub async fn publish(self) -> Result<()> {
        let (cancelled, in_progress) = (CancellationToken::new(), PUBLICATIONS.read().await);
        let _cancel_when_dropped = cancelled.clone().drop_guard();
        let task = match self.destination.url.get_url().to_file_path() {
            Ok(path) if self.destination.url.scheme() == "file" => {
                self.check_with_store().await?;
                tokio::task::spawn_blocking(move || {
                    let (_in_progress, place) = (in_progress, &self.destination.place);
                    local::publish(&self, &path, &cancelled)
                        .map_err(|cause| exec_datafusion_err!("cannot write {place}: {cause}"))
                })
            }
            _ => tokio::spawn(async move {
                let _in_progress = in_progress;
                remote::publish(&self, &cancelled).await
            }),
        };
        task.await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?
    }

    pub fn location_of(&self, draft: &Draft) -> Result<Location> {
        let (base, is_folder) = (self.destination.url.prefix(), self.destination.is_folder);
        Ok(if is_folder { Location::parse(format!("{base}/{}", draft.path))? } else { base.clone() })
    }

    /// Local files are written without their store, which on a server refuses a path that leads out of the root.
    async fn check_with_store(&self) -> Result<()> {
        for draft in &self.drafts {
            match self.store.head(&self.location_of(draft)?).await {
                Ok(_) | Err(store::Error::NotFound { .. }) => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(())
    }
}

pub(super) fn check_cancelled(cancelled: &CancellationToken) -> Result<()> {
    if cancelled.is_cancelled() { exec_err!("the statement was cancelled") } else { Ok(()) }
}
