//! Refuses the folders of Delta Lake, Hudi and Iceberg. Their Parquet files include rows that were since deleted.

use std::collections::BTreeMap;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path as Location;
use futures::{StreamExt, TryStreamExt, stream};

use crate::listing::ListedFile;

const MAX_LISTINGS_AT_ONCE: usize = 32;

/// Refuses files that belong to such a table.
pub(crate) async fn check(store: &dyn ObjectStore, files: &[ListedFile]) -> Result<()> {
    let mut roots = BTreeMap::new();
    for file in files {
        // The table may be the file's own folder, or the one that the user named.
        for n_levels_up in [1, 1 + file.folders.len()] {
            roots.entry(root_above(&file.meta.location, n_levels_up)).or_insert_with(|| file.shown.clone());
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

/// Returns the folder some levels above a file, or the first one above that which is no partition.
fn root_above(file: &Location, n_levels_up: usize) -> Location {
    let mut folders: Vec<_> = file.parts().collect();
    folders.truncate(folders.len().saturating_sub(n_levels_up));
    while folders.pop_if(|folder| folder.as_ref().contains('=')).is_some() {}
    folders.into_iter().collect()
}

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

/// Returns the names of a folder's files and subfolders. A folder that cannot be listed is taken to hold no log.
async fn names_in(store: &dyn ObjectStore, folder: &Location) -> Vec<String> {
    let Ok(listing) = store.list_with_delimiter(Some(folder)).await else { return Vec::new() };
    let locations = listing.common_prefixes.iter().chain(listing.objects.iter().map(|object| &object.location));
    locations.filter_map(Location::filename).map(String::from).collect()
}
