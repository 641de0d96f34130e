//! Rejects the folders of Delta Lake, Hudi and Iceberg tables, whose Parquet files may include deleted rows.

use std::collections::BTreeMap;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path as Location;
use futures::{StreamExt, TryStreamExt, stream};

use crate::listing::ListedFile;

const MAX_LISTINGS_AT_ONCE: usize = 32;

/// Fails if any of the files belongs to a Delta Lake, Hudi or Iceberg table.
pub(crate) async fn check(store: &dyn ObjectStore, files: &[ListedFile]) -> Result<()> {
    // Each folder that could be a table's root, with one of its files to name in the error.
    let mut roots = BTreeMap::new();
    for file in files {
        // The root may be the file's own folder, or the folder that the user named.
        for n_levels_up in [1, 1 + file.folders.len()] {
            roots.entry(root_above(&file.meta.location, n_levels_up)).or_insert_with(|| file.display_path.clone());
        }
    }
    let check_root = |(root, file): (Location, String)| async move {
        let Some(format) = format_at(store, &root).await else { return Ok(()) };
        plan_err!(
            "{file} belongs to a table of {format}, whose files may hold deleted rows. Read the table with a library \
             for {format}, and write its rows to a Parquet file"
        )
    };
    stream::iter(roots).map(check_root).buffered(MAX_LISTINGS_AT_ONCE).try_collect().await
}

/// Returns the folder `n_levels_up` above a file. If that is a partition, returns its nearest ancestor that is not.
fn root_above(file: &Location, n_levels_up: usize) -> Location {
    let mut folders: Vec<_> = file.parts().collect();
    folders.truncate(folders.len().saturating_sub(n_levels_up));
    while folders.pop_if(|folder| folder.as_ref().contains('=')).is_some() {}
    folders.into_iter().collect()
}

/// Returns the name of the table format whose data is in `root`, if there is one.
async fn format_at(store: &dyn ObjectStore, root: &Location) -> Option<&'static str> {
    let names = names_in(store, root).await;
    for (log, format) in [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")] {
        if names.iter().any(|name| name == log) {
            return Some(format);
        }
    }
    let metadata = root.parent().filter(|_| root.filename() == Some("data"))?.join("metadata");
    names_in(store, &metadata).await.iter().any(|name| name.ends_with(".metadata.json")).then_some("Iceberg")
}

/// Returns the names of a folder's files and subfolders. A folder that cannot be listed is treated as empty.
async fn names_in(store: &dyn ObjectStore, folder: &Location) -> Vec<String> {
    let Ok(listing) = store.list_with_delimiter(Some(folder)).await else { return Vec::new() };
    let locations = listing.common_prefixes.iter().chain(listing.objects.iter().map(|object| &object.location));
    locations.filter_map(Location::filename).map(String::from).collect()
}
