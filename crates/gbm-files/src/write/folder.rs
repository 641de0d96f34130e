//! Which files a `COPY` replaces. In a folder those are the files of earlier `COPY` statements, and never any others.

use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::object_store::{self as store, ObjectMeta, ObjectStore, ObjectStoreExt};
use uuid::Uuid;

use super::destination::Destination;
use crate::format::Format;
use crate::listing::folder_files;
use crate::table_formats;

const PREFIX: &str = "gbm-";

/// Returns a name that [`is_copied`] knows.
pub(super) fn new_file_name(extension: &str) -> String {
    format!("{PREFIX}{}.{extension}", Uuid::new_v4())
}

/// Whether a `COPY` to a folder gave a file this name.
pub(super) fn is_copied(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.')).is_some_and(|(id, _)| Uuid::parse_str(id).is_ok())
}

/// Returns the files that the destination holds now, and will not hold afterwards.
///
/// A folder that has other data of this format is refused: to keep that would double the rows, and to delete it
/// would lose them.
pub(super) async fn replaced_files(destination: &Destination, store: &Arc<dyn ObjectStore>) -> Result<Vec<ObjectMeta>> {
    let Destination { place, url, .. } = destination;
    if !destination.is_folder {
        return match store.head(url.prefix()).await {
            // A key may be allowed to write, and not to read.
            Err(store::Error::NotFound { .. } | store::Error::PermissionDenied { .. }) => Ok(Vec::new()),
            found => Ok(vec![found?]),
        };
    }
    let mut files = folder_files(store, url.prefix(), place).await?;
    table_formats::check(store, &files).await?;
    let is_other_data =
        |name: &str| !is_copied(name) && Format::of_file(name).is_some_and(|found| found.is_like(destination.format));
    // Beside CSV files, a `.txt` is a README.
    if let Some(other) =
        files.iter().find(|file| !destination.appends && is_other_data(file.name()) && !file.name().ends_with(".txt"))
    {
        return exec_err!(
            "'{place}' holds {}, which COPY did not write and will not delete. Move or delete such files, copy to \
             another folder, or add to them with OPTIONS (append true)",
            other.shown
        );
    }
    files.retain(|file| !destination.appends && is_copied(file.name()));
    Ok(files.into_iter().map(|file| file.meta).collect())
}
