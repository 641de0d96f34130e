//! Publishes the files of a `COPY`. The work runs in a task that outlives a cancelled statement, so that it can clean
//! up.

use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::{self as store, ObjectStoreExt};
use tokio::sync::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use super::publication::Publication;
use super::{folder, local, remote};

/// Each publication in progress holds a read lock, so taking the write lock waits for all of them.
static PUBLICATIONS: RwLock<()> = RwLock::const_new(());
/// Folders are published one at a time, so that each publication replaces all the files of the one before.
static FOLDER_TURN: Mutex<()> = Mutex::const_new(());

/// Waits until every cancelled `COPY` has removed its partial files. Call this before the process exits.
pub async fn wait_for_cleanup() {
    drop(PUBLICATIONS.write().await);
}

/// Moves the drafts into the destination. Dropping the future undoes the work, unless the final step has begun.
pub(super) async fn publish(mut publication: Publication) -> Result<()> {
    let (cancelled, in_progress) = (CancellationToken::new(), PUBLICATIONS.read().await);
    let _cancel_when_dropped = cancelled.clone().drop_guard();
    // Another statement may have replaced the folder's files since this one listed them.
    let mut turn = None;
    if publication.destination.is_folder {
        turn = Some(FOLDER_TURN.lock().await);
        publication.old_files = folder::replaced_files(&publication.destination, &publication.store).await?;
    }
    let in_progress = (in_progress, turn);
    let task = match publication.destination.local_path() {
        Some(path) => tokio::task::spawn_blocking(move || {
            let _in_progress = in_progress;
            local::publish(&publication, &path, &cancelled)
                .map_err(|cause| exec_datafusion_err!("cannot write {}: {cause}", publication.destination.path))
        }),
        None => tokio::spawn(async move {
            let _in_progress = in_progress;
            remote::publish(&publication, &cancelled).await
        }),
    };
    task.await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?
}

/// Fails if the store refuses one of the new files' locations.
///
/// Local files are written directly rather than through the store, but it is a server's store that refuses a path
/// outside the root folder.
pub(super) async fn check_access(publication: &Publication) -> Result<()> {
    for draft in publication.drafts.iter().filter(|_| publication.destination.local_path().is_some()) {
        match publication.store.head(&publication.location_of(draft)?).await {
            Ok(_) | Err(store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
