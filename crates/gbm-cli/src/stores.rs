//! Connects a session to the stores that its statements name. No plan carries a credential.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::config::ExtensionOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Value;
use datafusion_cli::object_storage as cloud;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::http::HttpBuilder;
use object_store::memory::InMemory;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use url::Url;

use crate::script::explained;

/// Connects to each store that a statement names, and returns the statement without the options for them.
pub async fn connect_all(statement: &Statement, state: &SessionState) -> Result<Statement> {
    let mut statement = statement.clone();
    for table in state.resolve_table_references(&statement)? {
        connect(table.table(), &[], state).await?;
    }
    let (places, options) = match explained(&mut statement) {
        Statement::CreateExternalTable(table) if !table.unbounded => {
            for place in &mut table.locations {
                buffer_if_pipe(place, state).await?;
            }
            (&table.locations[..], &mut table.options)
        }
        Statement::CopyTo(copy) => (std::slice::from_ref(&copy.target), &mut copy.options),
        _ => return Ok(statement),
    };
    let is_for_store =
        |(name, _): &mut (String, Value)| ["aws.", "gcp."].iter().any(|start| name.to_lowercase().starts_with(start));
    let as_text = |(name, value): (String, Value)| {
        (name.to_lowercase(), value.clone().into_string().unwrap_or(value.to_string()))
    };
    let store_options: Vec<(String, String)> = options.extract_if(.., is_for_store).map(as_text).collect();
    for place in places {
        connect(place, &store_options, state).await?;
    }
    Ok(statement)
}

/// Connects to the store of a URL, unless the session has it and there are no new options. A path needs no store.
pub async fn connect(place: &str, options: &[(String, String)], state: &SessionState) -> Result<()> {
    fn parsed<T: ExtensionOptions + Default>(options: &[(String, String)]) -> Result<T> {
        let mut parsed = T::default();
        options.iter().try_for_each(|(name, value)| parsed.set(name, value)).map(|()| parsed)
    }
    let Some(url) = Url::parse(place).ok().filter(|url| place.contains("://") && url.scheme() != "file") else {
        return Ok(());
    };
    if options.is_empty() && state.runtime_env().object_store_registry.get_store(&url).is_ok() {
        return Ok(());
    }
    let discreet = |builder: AmazonS3Builder| builder.with_http_connector(Discreet).build();
    let store: Arc<dyn ObjectStore> = match url.scheme() {
        "s3" => Arc::new(discreet(cloud::get_s3_object_store_builder(&url, &parsed(options)?, false).await?)?),
        "oss" => Arc::new(discreet(cloud::get_oss_object_store_builder(&url, &parsed(options)?)?)?),
        "cos" => Arc::new(discreet(cloud::get_cos_object_store_builder(&url, &parsed(options)?)?)?),
        "gs" | "gcs" => Arc::new(cloud::get_gcs_object_store_builder(&url, &parsed(options)?)?.build()?),
        "http" | "https" => {
            let builder = HttpBuilder::new().with_client_options(ClientOptions::new().with_allow_http(true));
            Arc::new(builder.with_url(url.origin().ascii_serialization()).build()?)
        }
        scheme => return plan_err!("there is no store for {scheme}://. Write a path, or s3://, gs:// or https://"),
    };
    state.runtime_env().register_object_store(&url, store);
    Ok(())
}

/// Reads a pipe, such as `/dev/stdin`, into memory and points `place` there, since a table is read more than once.
async fn buffer_if_pipe(place: &mut String, state: &SessionState) -> Result<()> {
    let is_special = Path::new(place).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    if !is_special && !cloud::is_stdin_location(place) {
        return Ok(());
    }
    let (path, stores) = (std::path::absolute(&place)?, &state.runtime_env().object_store_registry);
    let url = Url::parse(&format!("pipe://{}", path.display()))
        .map_err(|cause| exec_datafusion_err!("cannot read {place}: {cause}"))?;
    if stores.get_store(&url).is_err() {
        stores.register_store(&url, Arc::new(InMemory::new()));
    }
    let (store, location) = (stores.get_store(&url)?, object_store::path::Path::from_url_path(url.path())?);
    if store.head(&location).await.is_err() {
        store.put(&location, tokio::fs::read(path).await?.into()).await?;
    }
    *place = url.into();
    Ok(())
}

/// Connects to an S3 bucket when it is first named, with the settings of this process's `AWS_` variables.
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
