//! Decides which files a `COPY` replaces. In a folder, it replaces only the files that earlier `COPY` statements wrote.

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

/// Returns a unique file name that [`is_written_by_copy`] recognises.
pub(super) fn new_file_name(extension: &str) -> String {
    format!("{PREFIX}{}.{extension}", Uuid::new_v4())
}

/// Returns whether a file has a name that a `COPY` to a folder generates.
pub(super) fn is_written_by_copy(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.')).is_some_and(|(id, _)| Uuid::parse_str(id).is_ok())
}

/// Returns the existing files that the `COPY` will replace.
///
/// Fails if a folder holds other data files of the same format. Keeping those would mix old rows with the new, and
/// deleting them would lose data.
pub(super) async fn replaced_files(destination: &Destination, store: &Arc<dyn ObjectStore>) -> Result<Vec<ObjectMeta>> {
    let Destination { path, url, .. } = destination;
    if !destination.is_folder {
        return match store.head(url.prefix()).await {
            // Credentials may allow writing but not reading.
            Err(store::Error::NotFound { .. } | store::Error::PermissionDenied { .. }) => Ok(Vec::new()),
            existing => Ok(vec![existing?]),
        };
    }
    let mut files = folder_files(store, url.prefix(), path).await?;
    table_formats::check(store, &files).await?;
    if destination.appends {
        return Ok(Vec::new());
    }
    let is_other_data = |name: &str| {
        let has_same_format = Format::of_file(name).is_some_and(|format| format.is_compatible_with(destination.format));
        // A `.txt` file among CSV files is taken to be a README.
        has_same_format && !is_written_by_copy(name) && !name.ends_with(".txt")
    };
    if let Some(other) = files.iter().find(|file| is_other_data(file.name())) {
        return exec_err!(
            "'{path}' holds {}, which COPY did not write and will not delete. Move or delete such files, copy to \
             another folder, or add to them with OPTIONS (append true)",
            other.display_path
        );
    }
    files.retain(|file| is_written_by_copy(file.name()));
    Ok(files.into_iter().map(|file| file.meta).collect())
}
