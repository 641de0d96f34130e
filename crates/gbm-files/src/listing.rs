//! Lists the files at a path, which may name one file, a folder or a pattern.

use std::collections::BTreeSet;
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
use crate::tasks::join_task;
use crate::write::StatementFiles;

pub(crate) const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell, a wildcard matches neither a slash nor the leading dot of a hidden file.
const SHELL_MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Debug)]
pub(crate) struct ListedFile {
    pub meta: ObjectMeta,
    /// The folders above the file, below the folder that the user named or from the pattern's first wildcard on.
    pub folders: Vec<String>,
    /// The file's path as the user would write it, for messages.
    pub display_path: String,
}

impl ListedFile {
    /// `base` is a folder above the file, and `base_display_path` is how the user wrote that folder.
    fn new(meta: ObjectMeta, base: &Location, base_display_path: &str) -> Self {
        let parts = meta.location.prefix_match(base).into_iter().flatten();
        let mut folders: Vec<String> = parts.map(|part| part.as_ref().into()).collect();
        let display_path = format!("{base_display_path}{}", folders.join("/"));
        folders.pop();
        Self { meta, folders, display_path }
    }

    pub fn name(&self) -> &str {
        self.meta.location.filename().unwrap_or_default()
    }
}

/// What a path turned out to name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PathKind {
    File,
    Folder,
    Pattern,
}

/// Returns the URL of a file or folder. A bracket or a star in a local path is not treated as a wildcard.
pub(crate) fn url_of(path: &str) -> Result<ListingTableUrl> {
    if path.contains("://") {
        return ListingTableUrl::parse(path);
    }
    let absolute = std::path::absolute(if path.is_empty() { "." } else { path })?;
    let is_folder = path.ends_with('/') || absolute.is_dir();
    let url = if is_folder { Url::from_directory_path(&absolute) } else { Url::from_file_path(&absolute) };
    ListingTableUrl::parse(url.map_err(|()| plan_datafusion_err!("'{path}' is no path"))?)
}

/// Returns the files at `path`, sorted by location. The list is empty if nothing exists there.
pub(crate) async fn list(path: &str, session: &dyn Session) -> Result<(PathKind, Vec<ListedFile>)> {
    let url = url_of(path)?;
    let store = session.runtime_env().object_store(&url)?;
    if !url.is_collection() {
        match store.head(url.prefix()).await {
            Ok(meta) => {
                return Ok((PathKind::File, vec![ListedFile { meta, folders: Vec::new(), display_path: path.into() }]));
            }
            Err(store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let wildcard = path.find(WILDCARDS).filter(|_| !Path::new(path).is_dir());
    let (path_kind, mut files) = match wildcard {
        Some(wildcard) => {
            let (base, pattern) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
            (PathKind::Pattern, matching_files(&store, base, pattern, session).await?)
        }
        None => (PathKind::Folder, folder_files(&store, url.prefix(), path).await?),
    };
    files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
    Ok((path_kind, files))
}

/// Returns the files in a folder and in its partition subfolders, such as `month=1`. Hidden files are left out.
pub(crate) async fn folder_files(
    store: &dyn ObjectStore,
    folder: &Location,
    display_path: &str,
) -> Result<Vec<ListedFile>> {
    let display_path = format!("{}/", display_path.trim_end_matches('/'));
    let mut files: Vec<_> =
        store.list(Some(folder)).map_ok(|meta| ListedFile::new(meta, folder, &display_path)).try_collect().await?;
    let is_partition = |folder: &String| folder.contains('=') && !folder.starts_with('.');
    files.retain(|file| !file.name().starts_with('.') && file.folders.iter().all(is_partition));
    Ok(files)
}

/// Returns the files below the folder `base` that match `pattern`.
async fn matching_files(
    store: &Arc<dyn ObjectStore>,
    base: &str,
    pattern: &str,
    session: &dyn Session,
) -> Result<Vec<ListedFile>> {
    let invalid = |cause| plan_datafusion_err!("'{base}{pattern}' is no valid pattern: {cause}");
    let (base_url, matcher) = (url_of(base)?, Pattern::new(pattern).map_err(invalid)?);
    let to_listed_file = |meta| ListedFile::new(meta, base_url.prefix(), base);
    if base_url.scheme() != "file" {
        let mut files: Vec<_> = store.list(Some(base_url.prefix())).map_ok(to_listed_file).try_collect().await?;
        files.retain(|file| matcher.matches_with(&file.display_path[base.len()..], SHELL_MATCHING));
        return Ok(files);
    }
    // A store would list everything under the folder, whereas `glob` enters only the folders that can match.
    let folder = base_url.get_url().to_file_path().map_err(|()| plan_datafusion_err!("'{base}' is no local folder"))?;
    let whole_pattern = format!("{}{pattern}", Pattern::escape(&folder.to_string_lossy()));
    let paths = glob::glob_with(&whole_pattern, SHELL_MATCHING).map_err(invalid)?;
    let is_file = |path: &glob::GlobResult| path.as_ref().map_or(true, |path| path.is_file());
    let paths = SpawnedTask::spawn_blocking(move || paths.filter(is_file).collect::<Result<Vec<PathBuf>, _>>());
    let paths = join_task(paths).await?.map_err(|cause| exec_datafusion_err!("{cause}"))?;
    let to_location = |path: &PathBuf| Ok(url_of(&path.to_string_lossy())?.prefix().clone());
    let mut locations = paths.iter().map(to_location).collect::<Result<BTreeSet<_>>>()?;
    if let Some(statement) = session.config().get_extension::<StatementFiles>() {
        let matches = |location: &Location| {
            let below_base = location.as_ref()[base_url.prefix().as_ref().len()..].trim_start_matches('/');
            matcher.matches_with(below_base, SHELL_MATCHING)
        };
        locations
            .extend(statement.seen_files(base_url.as_ref())?.copies_in(base_url.prefix()).into_iter().filter(matches));
    }
    // Each file is still looked up in the store. A server's store refuses paths outside its root folder, and a
    // statement's store lacks the files that are too new for it.
    let head = |location: Location| async move {
        match store.head(&location).await {
            Err(store::Error::NotFound { .. }) => Ok(None),
            found => Result::<_>::Ok(Some(to_listed_file(found?))),
        }
    };
    // Few requests run at once. Each starts a thread, which stays alive and takes memory when it later reads files.
    let max_requests = 4 * session.config().target_partitions();
    let files: Vec<_> = stream::iter(locations).map(head).buffered(max_requests).try_collect().await?;
    Ok(files.into_iter().flatten().collect())
}

/// How likely a file is to hold a table's rows, from the most likely to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Its extension is that of a data format.
    Data,
    /// It has such an extension, but that is `.txt`, or its name begins with an underscore.
    Doubtful,
    /// Its extension is unknown, and only `STORED AS` gives it a format.
    UnknownExtension,
}

/// Returns a file's rank, or `None` if the file is certainly not part of the table.
fn rank(file: &ListedFile, stored_as: Option<Format>) -> Option<Rank> {
    let is_marker = file.name().starts_with('_');
    match Format::of_file(file.name()) {
        Some(format) if stored_as.is_some_and(|stored_as| !stored_as.is_compatible_with(format)) => None,
        Some(_) if is_marker || extension_of(file.name()).eq_ignore_ascii_case("txt") => Some(Rank::Doubtful),
        Some(_) => Some(Rank::Data),
        None => (stored_as.is_some() && !is_marker).then_some(Rank::UnknownExtension),
    }
}

/// Keeps only the files that hold a table's rows, and returns their format, or `None` if no file is left.
///
/// A folder may also hold a `README.txt`, a `_SUCCESS` or a checksum. Data files of two formats are an error.
pub(crate) fn keep_data_files(
    path: &str,
    path_kind: PathKind,
    files: &mut Vec<ListedFile>,
    stored_as: Option<Format>,
) -> Result<Option<Format>> {
    if stored_as.is_some() && path_kind != PathKind::Folder {
        return Ok(stored_as);
    }
    let rank = |file: &ListedFile| rank(file, stored_as);
    let Some(best_rank) = files.iter().filter_map(rank).min() else {
        if let (Some(file), None) = (files.iter().find(|file| !file.name().starts_with('_')), stored_as) {
            return plan_err!(
                "the name of {} does not tell its format. Give it: \
                 CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{path}'",
                file.display_path
            );
        }
        files.clear();
        return Ok(None);
    };
    let best_files: Vec<&ListedFile> = files.iter().filter(|file| rank(file) == Some(best_rank)).collect();
    let Some(format) = stored_as.or(Format::of_file(best_files[0].name())) else { return Ok(None) };
    let extension = extension_of(best_files[0].name()).to_owned();
    let has_other_format =
        |file: &ListedFile| Format::of_file(file.name()).is_some_and(|other| !other.is_compatible_with(format));
    if let Some(other) = best_files.iter().find(|file| has_other_format(file)) {
        let (first, other) = (&best_files[0].display_path, &other.display_path);
        return plan_err!(
            "{first} and {other} have different formats. Choose one with a pattern such as '*.{extension}'"
        );
    }
    // A lower-ranked file, such as `_old.csv`, is kept only if it has the same extension as the best files.
    files.retain(|file| {
        rank(file) == Some(best_rank) || (rank(file).is_some() && extension_of(file.name()) == extension)
    });
    Ok(Some(format))
}
