//! Connects to S3 with the settings in the environment, and keeps credentials out of S3's errors.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, ObjectStore};
use url::Url;

/// A registry that connects to an S3 bucket on first use, with the settings in this process's `AWS_` variables.
#[derive(Debug, Default)]
pub struct S3Registry(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for S3Registry {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if let (Err(_), "s3", Some(bucket)) = (self.0.get_store(url), url.scheme(), url.host_str()) {
            let store =
                AmazonS3Builder::from_env().with_bucket_name(bucket).with_http_connector(RedactingConnector).build()?;
            self.0.register_store(url, Arc::new(store));
        }
        self.0.get_store(url)
    }
}

/// Returns whether the `AWS_` variables give a custom endpoint and an access key.
///
/// Without them, the session connects through datafusion-cli, which also reads profiles and finds a bucket's region.
pub fn has_custom_endpoint() -> bool {
    let has = |key| AmazonS3Builder::from_env().get_config_value(&key).is_some();
    (has(Key::Endpoint) || has(Key::S3Endpoint)) && has(Key::AccessKeyId)
}

/// Cuts an S3 error off after its message. The rest may repeat the credentials of the request.
pub fn redact_credentials(text: &str) -> &str {
    text.find("</Message>").map_or(text, |end| &text[..end + "</Message>".len()])
}

/// Makes HTTP clients that apply [`redact_credentials`] to the body of each error.
#[derive(Debug)]
pub struct RedactingConnector;

#[derive(Debug)]
struct RedactingClient(HttpClient);

impl HttpConnector for RedactingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(RedactingClient(ReqwestConnector::default().connect(options)?)))
    }
}

#[async_trait]
impl HttpService for RedactingClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, mut body) = self.0.execute(request).await?.into_parts();
        if !head.status.is_success() {
            body = redact_credentials(&String::from_utf8_lossy(&body.bytes().await?)).to_owned().into();
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}
