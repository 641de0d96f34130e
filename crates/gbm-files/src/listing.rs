//! Finds the files that a path stands for: one file, those of a folder, or those that a pattern matches.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{self as store, ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use url::Url;

use crate::format::{Format, extension_of};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell, a wildcard matches neither a slash nor the dot that hides a name.
const AS_IN_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Debug)]
pub(crate) struct ListedFile {
    pub meta: ObjectMeta,
    /// The folders that lead to it, from the one that was named or from the pattern's first wildcard.
    pub folders: Vec<String>,
    /// Its path as the user would write it.
    pub shown: String,
}

impl ListedFile {
    /// `base` is a folder above the file, and `base_shown` is how the user wrote that folder.
    fn new(meta: ObjectMeta, base: &Location, base_shown: &str) -> Self {
        let parts = meta.location.prefix_match(base).into_iter().flatten();
        let mut folders: Vec<String> = parts.map(|part| part.as_ref().into()).collect();
        let shown = format!("{base_shown}{}", folders.join("/"));
        folders.pop();
        Self { meta, folders, shown }
    }

    pub fn name(&self) -> &str {
        self.meta.location.filename().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    File,
    Folder,
    Pattern,
}

/// Returns the URL of a file or folder, even of one with a bracket or a star in its name.
pub(crate) fn url_of(place: &str) -> Result<ListingTableUrl> {
    if place.contains("://") {
        return ListingTableUrl::parse(place);
    }
    let path = std::path::absolute(if place.is_empty() { "." } else { place })?;
    let is_folder = place.ends_with('/') || path.is_dir();
    let url = if is_folder { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
    ListingTableUrl::parse(url.map_err(|()| plan_datafusion_err!("'{place}' is no path"))?)
}

/// Returns the files at `place`, in the order of their paths. There are none if nothing is there.
pub(crate) async fn list(place: &str, session: &dyn Session) -> Result<(Origin, Vec<ListedFile>)> {
    let url = url_of(place)?;
    let store = session.runtime_env().object_store(&url)?;
    if !url.is_collection() {
        match store.head(url.prefix()).await {
            Ok(meta) => return Ok((Origin::File, vec![ListedFile { meta, folders: Vec::new(), shown: place.into() }])),
            Err(store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let wildcard = place.find(WILDCARDS).filter(|_| !Path::new(place).is_dir());
    let (origin, mut files) = match wildcard {
        Some(wildcard) => {
            let (base, pattern) = place.split_at(place[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
            (Origin::Pattern, matching_files(&store, base, pattern, session).await?)
        }
        None => (Origin::Folder, folder_files(&store, url.prefix(), place).await?),
    };
    files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
    Ok((origin, files))
}

/// Returns the files in a folder and in its subfolders such as `month=1`, leaving out hidden ones.
pub(crate) async fn folder_files(store: &dyn ObjectStore, folder: &Location, shown: &str) -> Result<Vec<ListedFile>> {
    let shown = format!("{}/", shown.trim_end_matches('/'));
    let mut files: Vec<_> =
        store.list(Some(folder)).map_ok(|meta| ListedFile::new(meta, folder, &shown)).try_collect().await?;
    let is_partition = |folder: &String| folder.contains('=') && !folder.starts_with('.');
    files.retain(|file| !file.name().starts_with('.') && file.folders.iter().all(is_partition));
    Ok(files)
}

async fn matching_files(
    store: &Arc<dyn ObjectStore>,
    base: &str,
    pattern: &str,
    session: &dyn Session,
) -> Result<Vec<ListedFile>> {
    let invalid = |cause| plan_datafusion_err!("'{base}{pattern}' is no valid pattern: {cause}");
    let (base_url, matcher) = (url_of(base)?, Pattern::new(pattern).map_err(invalid)?);
    let listed = |meta| ListedFile::new(meta, base_url.prefix(), base);
    if base_url.scheme() != "file" {
        let mut files: Vec<_> = store.list(Some(base_url.prefix())).map_ok(listed).try_collect().await?;
        files.retain(|file| matcher.matches_with(&file.shown[base.len()..], AS_IN_A_SHELL));
        return Ok(files);
    }
    // A store lists everything under a folder, where `glob` enters only the folders that can match.
    let folder = base_url.get_url().to_file_path().map_err(|()| plan_datafusion_err!("'{base}' is no local folder"))?;
    let whole_pattern = format!("{}{pattern}", Pattern::escape(&folder.to_string_lossy()));
    let paths = glob::glob_with(&whole_pattern, AS_IN_A_SHELL).map_err(invalid)?;
    let is_file = |path: &glob::GlobResult| path.as_ref().map_or(true, |path| path.is_file());
    let paths = SpawnedTask::spawn_blocking(move || paths.filter(is_file).collect::<Result<Vec<PathBuf>, _>>());
    let paths = joined(paths).await?.map_err(|cause| exec_datafusion_err!("{cause}"))?;
    // The store has the last word on each file, since a server's store keeps its clients within the root folder.
    let head = |path: PathBuf| async move { Ok(store.head(url_of(&path.to_string_lossy())?.prefix()).await?) };
    // Few requests run at once: each starts a thread, which stays and takes memory of its own when it reads files.
    stream::iter(paths).map(head).buffered(4 * session.config().target_partitions()).map_ok(listed).try_collect().await
}

/// Returns how many files may be asked about at once.
pub(crate) fn concurrency(session: &dyn Session) -> usize {
    session.config_options().execution.meta_fetch_concurrency.get()
}

pub(crate) async fn joined<T: 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|cause| datafusion::error::DataFusionError::ExecutionJoin(cause.into()))
}

/// Keeps the files that hold a table's rows, and returns their format unless none is left.
///
/// Beside them a folder may hold a `README.txt`, a `_SUCCESS` or a checksum. Data files of two formats are an error.
pub(crate) fn keep_data_files(
    place: &str,
    origin: Origin,
    files: &mut Vec<ListedFile>,
    stored_as: Option<Format>,
) -> Result<Option<Format>> {
    if stored_as.is_some() && origin != Origin::Folder {
        return Ok(stored_as);
    }
    // The lower a file's rank, the more surely it holds rows.
    let rank = |file: &ListedFile| match (Format::of_file(file.name()), file.name().starts_with('_')) {
        (Some(format), _) if stored_as.is_some_and(|wanted| !wanted.is_like(format)) => None,
        (Some(_), false) if !extension_of(file.name()).eq_ignore_ascii_case("txt") => Some(0),
        (Some(_), _) => Some(1),
        (None, is_marker) => stored_as.filter(|_| !is_marker).map(|_| 2),
    };
    let Some(best) = files.iter().filter_map(rank).min() else {
        if let (Some(file), None) = (files.iter().find(|file| !file.name().starts_with('_')), stored_as) {
            return plan_err!(
                "the name of {} does not tell its format. Give it: \
                 CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{place}'",
                file.shown
            );
        }
        files.clear();
        return Ok(None);
    };
    let leaders: Vec<&ListedFile> = files.iter().filter(|file| rank(file) == Some(best)).collect();
    let Some(format) = stored_as.or(Format::of_file(leaders[0].name())) else { return Ok(None) };
    if let Some(other) =
        leaders.iter().find(|file| Format::of_file(file.name()).is_some_and(|found| !found.is_like(format)))
    {
        let (first, other, extension) = (&leaders[0].shown, &other.shown, extension_of(leaders[0].name()));
        return plan_err!(
            "{first} and {other} have different formats. Choose one with a pattern such as '*.{extension}'"
        );
    }
    let extension = extension_of(leaders[0].name()).to_owned();
    files.retain(|file| rank(file) == Some(best) || (rank(file).is_some() && extension_of(file.name()) == extension));
    Ok(Some(format))
}
