//! Makes `COPY` all or nothing. Left alone, DataFusion finishes a file even when the query fails, and
//! its writers outlive a query that is cancelled.
//!
//! The query writes to a store of drafts: hidden files that are renamed or uploaded when it has succeeded, and otherwise
//! deleted.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path as Location;
use datafusion::object_store::{self as store, MultipartUpload, ObjectMeta, ObjectStore, PutPayload, PutResult};
use futures::future;
use futures::stream::BoxStream;
use tempfile::TempPath;
use url::Url;

use crate::model_files;
use crate::root::Root;
use crate::stores::Object;

pub const SCHEME: &str = "draft";

/// The drafts of one statement. Dropping it deletes those that were not published, and lets no more be made.
pub struct Drafts {
    store: Arc<DraftStore>,
    url: Url,
    runtime: Arc<RuntimeEnv>,
}

impl Drafts {
    /// Points a plan that copies at a new store of drafts.
    pub fn redirect(plan: &mut LogicalPlan, state: &SessionState) -> Result<Option<Self>> {
        static STATEMENTS: AtomicUsize = AtomicUsize::new(0);
        let LogicalPlan::Copy(copy) = plan else { return Ok(None) };
        let Some(destination) = url_of(&copy.output_url)? else { return Ok(None) };
        let (runtime, root) = (state.runtime_env().clone(), state.config().get_extension());
        let remote = (destination.scheme() != "file").then(|| runtime.object_store_registry.get_store(&destination));
        let url = format!("{SCHEME}://{}{}", STATEMENTS.fetch_add(1, Relaxed), destination.path());
        let url = Url::parse(&url).map_err(|error| exec_datafusion_err!("cannot write {destination}: {error}"))?;
        let (files, disk) = (Mutex::new(Some(Vec::new())), LocalFileSystem::new());
        let store = Arc::new(DraftStore { files, disk, root, remote: remote.transpose()? });
        runtime.register_object_store(&url, store.clone());
        copy.output_url = url.to_string();
        Ok(Some(Self { store, url, runtime }))
    }

    pub async fn publish(self) -> Result<()> {
        let files = self.store.close();
        for (_, destination) in files.iter().filter(|(draft, _)| model_files::lacks_model(draft)).collect::<Vec<_>>() {
            match destination {
                Destination::File(path) => model_files::check_loss(path, path.display())?,
                Destination::Object(object) => match object.read().await {
                    Err(store::Error::NotFound { .. }) => {}
                    old => {
                        let copy = tempfile::NamedTempFile::new()?;
                        std::fs::write(&copy, old?)?;
                        model_files::check_loss(copy.path(), &object.location)?;
                    }
                },
            }
        }
        for (draft, destination) in files {
            match destination {
                Destination::File(path) => std::fs::create_dir_all(path.parent().unwrap_or(&path))
                    .and_then(|()| Ok(draft.persist(&path)?))
                    .map_err(|error| exec_datafusion_err!("cannot write {}: {error}", path.display()))?,
                Destination::Object(object) => object.write(&draft).await?,
            }
        }
        Ok(())
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        self.store.close();
        self.runtime.deregister_object_store(&self.url).ok();
    }
}

/// As a URL, so that a bracket or a star in the name of a folder is not read as a pattern.
fn url_of(text: &str) -> Result<Option<Url>> {
    if text.contains("://") {
        return Ok(Url::parse(text).ok());
    }
    let path = std::path::absolute(text)?;
    Ok(if text.ends_with('/') || path.is_dir() { Url::from_directory_path(path) } else { Url::from_file_path(path) }
        .ok())
}

#[derive(Debug)]
enum Destination {
    File(PathBuf),
    Object(Object),
}

#[derive(Debug)]
struct DraftStore {
    /// Each draft and its destination. `None` once the statement has ended.
    files: Mutex<Option<Vec<(TempPath, Destination)>>>,
    disk: LocalFileSystem,
    root: Option<Arc<Root>>,
    /// Where the drafts go, if not to the disk.
    remote: Option<Arc<dyn ObjectStore>>,
}

impl DraftStore {
    fn close(&self) -> Vec<(TempPath, Destination)> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default()
    }

    fn create(&self, location: &Location) -> store::Result<Upload> {
        let destination = match self.remote {
            Some(_) => std::env::temp_dir().join(".draft"),
            None => {
                self.root.iter().try_for_each(|root| root.admit(location))?;
                self.disk.path_to_filesystem(location)?
            }
        };
        // A link stays a link, to the new file.
        let destination = destination.canonicalize().unwrap_or(destination);
        let failed = |error| write_failure(&destination, error);
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let files = files.as_mut().ok_or_else(|| failed(io::ErrorKind::Interrupted.into()))?;
        // Folders are made only on success.
        let folder = destination.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&destination);
        let draft = tempfile::Builder::new().prefix(".draft-").make_in(folder, |name| File::create_new(name));
        let (file, draft) = draft.map_err(failed)?.into_parts();
        if let Ok(old) = destination.metadata() {
            file.set_permissions(old.permissions()).map_err(failed)?;
        }
        let object = self.remote.clone().map(|store| Destination::Object(Object { store, location: location.clone() }));
        files.push((draft, object.unwrap_or_else(|| Destination::File(destination.clone()))));
        Ok(Upload { file, destination })
    }
}

fn write_failure(destination: &Path, error: io::Error) -> store::Error {
    store::Error::Generic { store: "file", source: format!("cannot write {}: {error}", destination.display()).into() }
}

#[derive(Debug)]
struct Upload {
    file: File,
    destination: PathBuf,
}

impl Upload {
    fn write(&mut self, data: &PutPayload) -> store::Result<()> {
        data.iter().try_for_each(|bytes| self.file.write_all(bytes)).map_err(|e| write_failure(&self.destination, e))
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> store::UploadPart {
        Box::pin(future::ready(self.write(&data)))
    }

    async fn complete(&mut self) -> store::Result<PutResult> {
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> store::Result<()> {
        Ok(())
    }
}

impl fmt::Display for DraftStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("drafts")
    }
}

/// `COPY` only puts. The rest is the disk's.
#[async_trait]
impl ObjectStore for DraftStore {
    async fn put_opts(&self, location: &Location, data: PutPayload, _: store::PutOptions) -> store::Result<PutResult> {
        let mut upload = self.create(location)?;
        upload.write(&data)?;
        upload.complete().await
    }

    async fn put_multipart_opts(
        &self,
        location: &Location,
        _: store::PutMultipartOptions,
    ) -> store::Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(self.create(location)?))
    }

    async fn get_opts(&self, location: &Location, options: store::GetOptions) -> store::Result<store::GetResult> {
        self.disk.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        all: BoxStream<'static, store::Result<Location>>,
    ) -> BoxStream<'static, store::Result<Location>> {
        self.disk.delete_stream(all)
    }

    fn list(&self, prefix: Option<&Location>) -> BoxStream<'static, store::Result<ObjectMeta>> {
        self.disk.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Location>) -> store::Result<store::ListResult> {
        self.disk.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Location, to: &Location, options: store::CopyOptions) -> store::Result<()> {
        self.disk.copy_opts(from, to, options).await
    }
}
