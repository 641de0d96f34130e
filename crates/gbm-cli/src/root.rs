//! Keeps a server's clients to one folder.
//!
//! A statement's paths are checked as it is planned, for a clear error. Every file is checked again as it is opened,
//! which covers whatever a pattern, a folder or a link leads to.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Location;
use object_store::{self as store, ObjectMeta, ObjectStore};
use url::Url;

use crate::failure::coded;

pub const OUTSIDE: &str = "lies outside the server's root folder";

/// It is an extension of a client's configuration, and its store for local files.
#[derive(Clone, Debug)]
pub struct Root {
    folder: PathBuf,
    disk: Arc<LocalFileSystem>,
}

/// Refuses a path or a URL that the session may not reach. A session with no root may reach any.
pub fn check(place: &str, state: &SessionState) -> Result<()> {
    let Some(root) = state.config().get_extension::<Root>() else { return Ok(()) };
    let is_inside = match Url::parse(place) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().is_ok_and(|path| root.holds(&path)),
        Ok(url) => state.runtime_env().object_store_registry.get_store(&url).is_ok(),
        Err(_) => !place.contains("://") && root.holds(place.as_ref()),
    };
    if is_inside {
        Ok(())
    } else {
        Err(coded("42501", format!("'{place}' {OUTSIDE}, and in no store that its set-up named")))
    }
}

impl Root {
    pub fn new(folder: &Path) -> std::io::Result<Self> {
        Ok(Self { folder: folder.canonicalize()?, disk: Arc::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Follows links as far as the path exists. The rest must only go down, and must not begin with a broken link.
    fn holds(&self, path: &Path) -> bool {
        let path = self.folder.join(path);
        let found =
            path.ancestors().find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
        found.is_some_and(|(real, rest)| {
            real.starts_with(&self.folder)
                && rest.components().all(|part| matches!(part, Component::Normal(_)))
                && !rest.iter().next().is_some_and(|next| real.join(next).is_symlink())
        })
    }

    fn path(location: &Location) -> PathBuf {
        Path::new("/").join(location.as_ref())
    }

    /// The error does not name the file, which a pattern may have found.
    pub fn admit(&self, location: &Location) -> store::Result<()> {
        let refusal =
            || store::Error::Generic { store: "file", source: coded("42501", format!("a file {OUTSIDE}")).into() };
        self.holds(&Self::path(location)).then_some(()).ok_or_else(refusal)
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
        self.admit(location)?;
        self.disk.put_opts(location, data, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Location,
        options: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn store::MultipartUpload>> {
        self.admit(location)?;
        self.disk.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Location, options: store::GetOptions) -> store::Result<store::GetResult> {
        self.admit(location)?;
        self.disk.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        all: BoxStream<'static, store::Result<Location>>,
    ) -> BoxStream<'static, store::Result<Location>> {
        let root = self.clone();
        self.disk.delete_stream(all.and_then(move |own| future::ready(root.admit(&own).map(|()| own))).boxed())
    }

    /// What lies in a linked folder outside is not listed. A link to a file is, and fails when it is read.
    fn list(&self, prefix: Option<&Location>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        if let Err(refusal) = self.admit(prefix.unwrap_or(&Location::default())) {
            return stream::iter([Err(refusal)]).boxed();
        }
        let root = self.clone();
        let is_listed = move |file: &ObjectMeta| Self::path(&file.location).parent().is_some_and(|own| root.holds(own));
        self.disk.list(prefix).try_filter(move |file| future::ready(is_listed(file))).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Location>) -> store::Result<store::ListResult> {
        self.admit(prefix.unwrap_or(&Location::default()))?;
        self.disk.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Location, to: &Location, options: store::CopyOptions) -> store::Result<()> {
        self.admit(from).and(self.admit(to))?;
        self.disk.copy_opts(from, to, options).await
    }
}
