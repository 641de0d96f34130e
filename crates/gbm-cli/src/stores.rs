//! S3, with the settings and credentials of this process's `AWS_` variables. No plan carries them.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::buffered::BufWriter;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path as Location;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use url::Url;

/// Connects to a bucket when it is first named.
#[derive(Debug, Default)]
pub struct Buckets(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Buckets {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if let (Err(_), "s3", Some(bucket)) = (self.0.get_store(url), url.scheme(), url.host_str()) {
            let store = AmazonS3Builder::from_env().with_bucket_name(bucket).with_http_connector(Discreet).build()?;
            self.0.register_store(url, Arc::new(store));
        }
        self.0.get_store(url)
    }
}

/// Whether the variables name a server other than AWS, and a key for it. For AWS itself the shell uses datafusion-cli,
/// which also reads profiles, and asks AWS for a bucket's region.
pub fn has_own_server() -> bool {
    let has = |key| AmazonS3Builder::from_env().get_config_value(&key).is_some();
    (has(Key::Endpoint) || has(Key::S3Endpoint)) && has(Key::AccessKeyId)
}

/// After its code and its message, an error from S3 may repeat the credentials that it was given.
pub fn without_credentials(text: &str) -> &str {
    text.find("</Message>").map_or(text, |end| &text[..end + "</Message>".len()])
}

/// Makes clients whose errors are [`without_credentials`].
#[derive(Debug)]
struct Discreet;

#[derive(Debug)]
struct DiscreetClient(HttpClient);

impl HttpConnector for Discreet {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(DiscreetClient(ReqwestConnector::default().connect(options)?)))
    }
}

#[async_trait]
impl HttpService for DiscreetClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, mut body) = self.0.execute(request).await?.into_parts();
        if !head.status.is_success() {
            body = without_credentials(&String::from_utf8_lossy(&body.bytes().await?)).to_owned().into();
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}

/// A file in an object store.
#[derive(Debug)]
pub struct Object {
    pub store: Arc<dyn ObjectStore>,
    pub location: Location,
}

impl Object {
    /// `None` for a path that is not on S3.
    pub fn on_s3(path: &Path) -> Result<Option<Self>> {
        let Some(url) = path.to_str().filter(|text| text.starts_with("s3://")) else { return Ok(None) };
        let url = ListingTableUrl::parse(url)?;
        Ok(Some(Self { store: Buckets::default().get_store(url.get_url())?, location: url.prefix().clone() }))
    }

    pub async fn read(&self) -> object_store::Result<Vec<u8>> {
        Ok(self.store.get(&self.location).await?.bytes().await?.into())
    }

    /// Replaces it with a local file, whole or not at all.
    pub async fn write(&self, file: &Path) -> Result<()> {
        let mut upload = BufWriter::new(self.store.clone(), self.location.clone());
        let written = async {
            tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut upload).await?;
            upload.shutdown().await
        };
        written.await.map_err(|error| exec_datafusion_err!("cannot write {}: {error}", self.location))
    }
}
