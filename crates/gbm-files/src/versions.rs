//! Lets a statement see other versions of some files than a store now has.
//!
//! A statement opens a file several times, and must find the same contents each time. So before `COPY` replaces a local
//! file, it gives each running statement a hard link to the old one. The same means shows a transaction its own writes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::{fmt, fs, io};

use async_trait::async_trait;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{self as store, GetOptions, GetResult, ObjectMeta, ObjectStore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tempfile::TempDir;

/// A numbered file in a temporary folder, which is deleted when no statement needs any of its files.
#[derive(Clone, Debug)]
pub(crate) struct FileCopy {
    pub folder: Arc<TempDir>,
    pub number: usize,
}

impl FileCopy {
    fn path(&self) -> PathBuf {
        self.folder.path().join(self.number.to_string())
    }
}

/// What one statement sees at some locations of a store: a copy of a file, or with `None` no file.
#[derive(Debug)]
pub(crate) struct SeenFiles(Mutex<BTreeMap<Location, Option<FileCopy>>>);

/// The running statements that have used the local disk.
static READERS: Mutex<Vec<Weak<SeenFiles>>> = Mutex::new(Vec::new());

impl SeenFiles {
    /// Starts from `versions`, of which the last for each location counts.
    pub fn register(versions: Vec<(Location, Option<FileCopy>)>, is_local: bool) -> Arc<Self> {
        let seen = Arc::new(Self(Mutex::new(versions.into_iter().collect())));
        if is_local {
            let mut readers = READERS.lock();
            readers.retain(|reader| reader.strong_count() > 0);
            readers.push(Arc::downgrade(&seen));
        }
        seen
    }

    /// Returns the locations below a folder at which the statement sees a copy.
    pub fn copies_in(&self, folder: &Location) -> Vec<Location> {
        let versions = self.0.lock();
        let is_inside = |location: &Location| location.prefix_matches(folder) && location != folder;
        versions
            .iter()
            .filter(|(location, copy)| copy.is_some() && is_inside(location))
            .map(|(at, _)| at.clone())
            .collect()
    }

    /// Reads the statement's version of a file. Returns `None` if that is the one in the store.
    async fn get(&self, location: &Location, options: GetOptions) -> store::Result<Option<GetResult>> {
        let Some(version) = self.0.lock().get(location).cloned() else { return Ok(None) };
        let copy = version.ok_or_else(|| store::Error::NotFound {
            path: location.to_string(),
            source: io::Error::from(io::ErrorKind::NotFound).into(),
        })?;
        let mut file = LocalFileSystem::new().get_opts(&Location::from_filesystem_path(copy.path())?, options).await?;
        file.meta.location = location.clone();
        Ok(Some(file))
    }
}

/// Calls `replace`, which replaces or deletes `old_files` and adds `new_files`. Running statements see no change.
///
/// `make_folder` must give a folder on the same disk as the files. On a disk without hard links, a running statement
/// may fail instead.
pub(crate) fn replace_beside_readers<T>(
    old_files: Vec<(Location, PathBuf)>,
    new_files: Vec<Location>,
    make_folder: impl FnOnce() -> io::Result<TempDir>,
    replace: impl FnOnce() -> T,
) -> T {
    // The lock is held to the end, so no statement starts to read in the middle.
    let readers = READERS.lock();
    let running: Vec<Arc<SeenFiles>> = readers.iter().filter_map(Weak::upgrade).collect();
    if let Some(Ok(folder)) = (!running.is_empty()).then(|| make_folder().map(Arc::new)) {
        let link = |(number, (location, path)): (usize, (Location, PathBuf))| {
            let copy = FileCopy { folder: folder.clone(), number };
            fs::hard_link(path, copy.path()).is_ok().then_some((location, Some(copy)))
        };
        let links = old_files.into_iter().enumerate().filter_map(link);
        let versions = Vec::from_iter(links.chain(new_files.into_iter().map(|location| (location, None))));
        for reader in running {
            let mut seen = reader.0.lock();
            versions.iter().cloned().for_each(|(location, version)| _ = seen.entry(location).or_insert(version));
        }
    }
    replace()
}

/// A store as one statement sees it. The statement may get a version of a file at any time, so each method looks for
/// one after it has asked the store.
#[derive(Clone, Debug)]
pub(crate) struct VersionedStore {
    pub store: Arc<dyn ObjectStore>,
    pub seen: Arc<SeenFiles>,
}

impl VersionedStore {
    async fn list_all(self, folder: Location) -> store::Result<Vec<ObjectMeta>> {
        let mut files: Vec<ObjectMeta> = self.store.list(Some(&folder)).try_collect().await?;
        files.retain(|file| !self.seen.0.lock().contains_key(&file.location));
        for location in self.seen.copies_in(&folder) {
            files.extend(self.seen.get(&location, GetOptions::new().with_head(true)).await?.map(|file| file.meta));
        }
        // A file that was replaced just now may have been added a second time.
        files.sort_by(|a, b| a.location.cmp(&b.location));
        files.dedup_by(|a, b| a.location == b.location);
        Ok(files)
    }
}

impl fmt::Display for VersionedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

#[async_trait]
impl ObjectStore for VersionedStore {
    async fn get_opts(&self, location: &Location, options: GetOptions) -> store::Result<GetResult> {
        let in_store = self.store.get_opts(location, options.clone()).await;
        self.seen.get(location, options).await?.map_or(in_store, Ok)
    }

    fn list(&self, prefix: Option<&Location>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        let files = stream::once(self.clone().list_all(prefix.cloned().unwrap_or_default()));
        files.map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Location>) -> store::Result<store::ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn put_opts(
        &self,
        location: &Location,
        data: store::PutPayload,
        options: store::PutOptions,
    ) -> store::Result<store::PutResult> {
        self.store.put_opts(location, data, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Location,
        options: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn store::MultipartUpload>> {
        self.store.put_multipart_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, store::Result<Location>>,
    ) -> BoxStream<'static, store::Result<Location>> {
        self.store.delete_stream(locations)
    }

    async fn copy_opts(&self, from: &Location, to: &Location, options: store::CopyOptions) -> store::Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}
