//! Confines clients to one folder, and keeps them from the server's own files in it.
//!
//! The paths in a statement are checked during planning, which gives a clear error. Each file is checked again when it
//! is opened, which also covers the files that a pattern, a folder or a symbolic link leads to.

use std::ffi::OsString;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use gbm_postgres_types::{SqlState, sql_error};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Location;
use object_store::{self as store, ObjectMeta, ObjectStore};
use url::Url;

/// Every refusal has one of these phrases. It identifies the error even after DataFusion has turned it into text.
pub const OUTSIDE_ROOT: &str = "lies outside the server's root folder";
pub const PRIVATE: &str = "belongs to the server, and clients cannot use it as a file";
/// SQLite keeps a database's recent changes in files whose names have these endings after the database's own.
const SQLITE_ENDINGS: [&str; 4] = ["", "-journal", "-wal", "-shm"];

/// An object store for local files that refuses every path outside one folder.
#[derive(Clone, Debug)]
pub struct Root {
    /// The folder's canonical path.
    folder: PathBuf,
    /// The canonical paths of the files and folders that are refused even if they are inside.
    private: Vec<PathBuf>,
    disk: Arc<LocalFileSystem>,
}

impl Root {
    /// Both the folder and the private paths must be canonical.
    pub fn new(folder: PathBuf, private: &[PathBuf]) -> Self {
        let with_endings = |path: &PathBuf| {
            SQLITE_ENDINGS.map(|ending| PathBuf::from(OsString::from_iter([path.as_os_str(), ending.as_ref()])))
        };
        Self { folder, private: private.iter().flat_map(with_endings).collect(), disk: Arc::default() }
    }

    /// Fails unless `location` is a path inside the folder, or a URL in one of the session's object stores.
    pub fn check_path_or_url(&self, location: &str, state: &SessionState) -> Result<()> {
        let refusal = match Url::parse(location) {
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().map_or(Some(OUTSIDE_ROOT), |path| self.refusal(&path))
            }
            Ok(url) => state.runtime_env().object_store_registry.get_store(&url).err().map(|_| OUTSIDE_ROOT),
            Err(_) if location.contains("://") => Some(OUTSIDE_ROOT),
            Err(_) => self.refusal(location.as_ref()),
        };
        let Some(reason) = refusal else { return Ok(()) };
        let stores = if reason == OUTSIDE_ROOT { ", and in no store that its set-up named" } else { "" };
        Err(sql_error(SqlState::INSUFFICIENT_PRIVILEGE, format!("'{location}' {reason}{stores}")))
    }

    /// Returns why a client cannot use a path, which need not exist yet, or `None` if it can.
    fn refusal(&self, path: &Path) -> Option<&'static str> {
        match self.resolve(path).filter(|path| path.starts_with(&self.folder)) {
            Some(path) => self.private.iter().any(|private| path.starts_with(private)).then_some(PRIVATE),
            None => Some(OUTSIDE_ROOT),
        }
    }

    /// Returns the canonical form of a path.
    ///
    /// Symbolic links are resolved in the part of the path that exists. The remaining part must have no `..`, and must
    /// not begin with a broken link, since a write would follow that link.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let path = self.folder.join(path);
        let split_at = |ancestor: &Path| Some((ancestor.canonicalize().ok()?, path.strip_prefix(ancestor).ok()?));
        let (existing, remaining) = path.ancestors().find_map(split_at)?;
        let is_plain = remaining.components().all(|part| matches!(part, Component::Normal(_)))
            && !remaining.iter().next().is_some_and(|next| existing.join(next).is_symlink());
        is_plain.then(|| existing.join(remaining))
    }

    fn path(location: &Location) -> PathBuf {
        Path::new("/").join(location.as_ref())
    }

    /// Fails if a client cannot use a file. The error omits the file's name, which a pattern may have discovered.
    fn check_file(&self, location: &Location) -> store::Result<()> {
        let Some(reason) = self.refusal(&Self::path(location)) else { return Ok(()) };
        Err(store::Error::Generic {
            store: "file",
            source: sql_error(SqlState::INSUFFICIENT_PRIVILEGE, format!("a file {reason}")).into(),
        })
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Root {
    async fn put_opts(
        &self,
        location: &Location,
        data: store::PutPayload,
        options: store::PutOptions,
    ) -> store::Result<store::PutResult> {
        self.check_file(location)?;
        self.disk.put_opts(location, data, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Location,
        options: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn store::MultipartUpload>> {
        self.check_file(location)?;
        self.disk.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Location, options: store::GetOptions) -> store::Result<store::GetResult> {
        self.check_file(location)?;
        self.disk.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, store::Result<Location>>,
    ) -> BoxStream<'static, store::Result<Location>> {
        let root = self.clone();
        let check = move |location| future::ready(root.check_file(&location).map(|()| location));
        self.disk.delete_stream(locations.and_then(check).boxed())
    }

    /// Omits private files, and those of a linked folder that is outside the root. A link to an outside file is listed,
    /// but reading it fails.
    fn list(&self, prefix: Option<&Location>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        if let Err(refusal) = self.check_file(prefix.unwrap_or(&Location::default())) {
            return stream::iter([Err(refusal)]).boxed();
        }
        let root = self.clone();
        let is_listed = move |file: &ObjectMeta| {
            let path = Self::path(&file.location);
            root.refusal(&path) != Some(PRIVATE) && path.parent().is_some_and(|folder| root.refusal(folder).is_none())
        };
        self.disk.list(prefix).try_filter(move |file| future::ready(is_listed(file))).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Location>) -> store::Result<store::ListResult> {
        self.check_file(prefix.unwrap_or(&Location::default()))?;
        self.disk.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Location, to: &Location, options: store::CopyOptions) -> store::Result<()> {
        self.check_file(from).and(self.check_file(to))?;
        self.disk.copy_opts(from, to, options).await
    }
}
