//! Publishes files to an object store, such as S3. If an upload fails or is cancelled, it is aborted, and the files
//! uploaded before it are deleted.

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::publication::{Publication, check_cancelled};
use super::spool::Draft;

const MIN_PART_BYTES: u64 = 10 << 20;
/// The most parts that S3 allows in one upload.
const MAX_PARTS: u64 = 10_000;
const MAX_PARTS_IN_FLIGHT: usize = 8;

pub(super) async fn publish(publication: &Publication, cancelled: &CancellationToken) -> Result<()> {
    let (store, mut uploaded) = (publication.store.as_ref(), Vec::new());
    for draft in &publication.drafts {
        let location = publication.location_of(draft)?;
        if let Err(cause) = upload(store, &location, draft, cancelled).await {
            // An error during cleanup is ignored, so that the original error is reported.
            _ = delete(store, uploaded).await;
            return Err(exec_datafusion_err!("cannot write {}: {cause}", publication.destination.path));
        }
        uploaded.push(location);
    }
    // A single file has already been overwritten by its upload.
    let old_files = publication.old_files.iter().map(|file| file.location.clone());
    delete(store, old_files.filter(|_| publication.destination.is_folder).collect()).await
}

async fn delete(store: &dyn ObjectStore, locations: Vec<Location>) -> Result<()> {
    store.delete_stream(stream::iter(locations).map(Ok).boxed()).try_collect::<Vec<_>>().await?;
    Ok(())
}

async fn upload(
    store: &dyn ObjectStore,
    location: &Location,
    draft: &Draft,
    cancelled: &CancellationToken,
) -> Result<()> {
    check_cancelled(cancelled)?;
    let part_bytes = MIN_PART_BYTES.max(draft.n_bytes().div_ceil(MAX_PARTS));
    if draft.n_bytes() <= part_bytes {
        store.put(location, read_part(draft, 0, part_bytes)?).await?;
        return Ok(());
    }
    let mut upload = store.put_multipart(location).await?;
    let outcome = upload_parts(upload.as_mut(), draft, part_bytes, cancelled).await;
    if outcome.is_err() {
        // Otherwise the store would keep the parts, and charge for them.
        _ = upload.abort().await;
    }
    outcome
}

async fn upload_parts(
    upload: &mut dyn MultipartUpload,
    draft: &Draft,
    part_bytes: u64,
    cancelled: &CancellationToken,
) -> Result<()> {
    let mut in_flight = FuturesUnordered::new();
    for start in (0..draft.n_bytes()).step_by(part_bytes as usize) {
        if in_flight.len() == MAX_PARTS_IN_FLIGHT {
            in_flight.try_next().await?;
        }
        check_cancelled(cancelled)?;
        in_flight.push(upload.put_part(read_part(draft, start, part_bytes)?));
    }
    in_flight.try_collect::<()>().await?;
    check_cancelled(cancelled)?;
    upload.complete().await?;
    Ok(())
}

fn read_part(draft: &Draft, start: u64, n_bytes: u64) -> Result<PutPayload> {
    let mut bytes = Vec::new();
    draft.copy_to(start..start + n_bytes, &mut bytes)?;
    Ok(bytes.into())
}
