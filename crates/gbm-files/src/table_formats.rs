//! Refuses the folders of Delta Lake, Hudi and Iceberg. Their Parquet files include rows that were since deleted.

use std::collections::BTreeMap;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path as Location;

use crate::listing::ListedFile;

/// Refuses files that belong to such a table, which only its log can say.
pub(crate) async fn check(store: &dyn ObjectStore, files: &[ListedFile]) -> Result<()> {
    let roots: BTreeMap<Location, &ListedFile> =
        files.iter().map(|file| (root_of(&file.meta.location), file)).collect();
    for (root, file) in roots {
        if let Some(format) = format_at(store, &root).await {
            return plan_err!(
                "{} belongs to a table of {format}, whose files may hold deleted rows. Read the table with a library \
                 for {format}, and write its rows to a Parquet file",
                file.shown
            );
        }
    }
    Ok(())
}

/// Returns the folder above a file's partition folders.
fn root_of(file: &Location) -> Location {
    let mut folders: Vec<_> = file.parts().collect();
    folders.pop();
    while folders.pop_if(|folder| folder.as_ref().contains('=')).is_some() {}
    folders.into_iter().collect()
}

/// A folder that cannot be listed is taken to hold no log.
async fn format_at(store: &dyn ObjectStore, root: &Location) -> Option<&'static str> {
    let has = async |folder: Location, ending: &str| {
        let listing = store.list_with_delimiter(Some(&folder)).await;
        listing.is_ok_and(|found| {
            let names = found.common_prefixes.iter().chain(found.objects.iter().map(|object| &object.location));
            names.filter_map(Location::filename).any(|name| name.ends_with(ending))
        })
    };
    if has(root.clone(), "_delta_log").await {
        return Some("Delta Lake");
    }
    if has(root.clone().join(".hoodie"), "hoodie.properties").await {
        return Some("Hudi");
    }
    let parent = root.parent().filter(|_| root.filename() == Some("data"))?;
    has(parent.join("metadata"), ".metadata.json").await.then_some("Iceberg")
}
