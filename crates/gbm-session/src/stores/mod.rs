//! Connects a session to the object stores that its statements name.
//!
//! Credentials are removed from a statement before it is planned, so no plan carries one.

pub mod s3;

use std::path::Path;
use std::sync::Arc;

use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::config::ExtensionOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Value;
use datafusion_cli::object_storage as cloud;
use object_store::aws::AmazonS3Builder;
use object_store::http::HttpBuilder;
use object_store::memory::InMemory;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use url::Url;

use self::s3::RedactingConnector;

/// Connects to the stores of a `COPY` or of an external table, and returns the statement without the stores' options.
pub async fn connect_all(statement: &Statement, state: &SessionState) -> Result<Statement> {
    let mut statement = statement.clone();
    let (locations, options) = match gbm_sql::unwrap_explain(&mut statement) {
        Statement::CreateExternalTable(table) if !table.unbounded => {
            for location in &mut table.locations {
                buffer_if_pipe(location, state).await?;
            }
            (&table.locations[..], &mut table.options)
        }
        Statement::CopyTo(copy) => (std::slice::from_ref(&copy.target), &mut copy.options),
        _ => return Ok(statement),
    };
    let as_text = |(name, value): (String, Value)| {
        (name.to_lowercase(), value.clone().into_string().unwrap_or(value.to_string()))
    };
    let store_options: Vec<(String, String)> =
        options.extract_if(.., |(name, _)| is_store_option(name)).map(as_text).collect();
    for location in locations {
        connect_store(location, &store_options, state).await?;
    }
    Ok(statement)
}

/// Returns whether an option says how to connect to a store. Such an option may be a secret.
pub fn is_store_option(name: &str) -> bool {
    ["aws.", "gcp."].iter().any(|prefix| name.to_lowercase().starts_with(prefix))
}

/// Connects to the object store of a URL, unless the session is connected and there are no new options.
/// It does nothing for a local path.
pub async fn connect_store(location: &str, options: &[(String, String)], state: &SessionState) -> Result<()> {
    fn parse_options<T: ExtensionOptions + Default>(options: &[(String, String)]) -> Result<T> {
        let mut parsed = T::default();
        for (name, value) in options {
            parsed.set(name, value)?;
        }
        Ok(parsed)
    }
    let Some(url) = Url::parse(location).ok().filter(|url| location.contains("://") && url.scheme() != "file") else {
        return Ok(());
    };
    if options.is_empty() && state.runtime_env().object_store_registry.get_store(&url).is_ok() {
        return Ok(());
    }
    let build_s3 = |builder: AmazonS3Builder| builder.with_http_connector(RedactingConnector).build();
    let store: Arc<dyn ObjectStore> = match url.scheme() {
        "s3" => Arc::new(build_s3(cloud::get_s3_object_store_builder(&url, &parse_options(options)?, false).await?)?),
        "oss" => Arc::new(build_s3(cloud::get_oss_object_store_builder(&url, &parse_options(options)?)?)?),
        "cos" => Arc::new(build_s3(cloud::get_cos_object_store_builder(&url, &parse_options(options)?)?)?),
        "gs" | "gcs" => Arc::new(cloud::get_gcs_object_store_builder(&url, &parse_options(options)?)?.build()?),
        "http" | "https" => {
            let builder = HttpBuilder::new().with_client_options(ClientOptions::new().with_allow_http(true));
            Arc::new(builder.with_url(url.origin().ascii_serialization()).build()?)
        }
        scheme => return plan_err!("there is no store for {scheme}://. Write a path, or s3://, gs:// or https://"),
    };
    state.runtime_env().register_object_store(&url, store);
    Ok(())
}

/// Reads a pipe such as `/dev/stdin` into memory, and points `location` at the copy. A table is read more than once.
async fn buffer_if_pipe(location: &mut String, state: &SessionState) -> Result<()> {
    let is_special = Path::new(location).metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    if !is_special && !cloud::is_stdin_location(location) {
        return Ok(());
    }
    let path = std::path::absolute(&location)?;
    let stores = &state.runtime_env().object_store_registry;
    let url = Url::parse(&format!("pipe://{}", path.display()))
        .map_err(|cause| exec_datafusion_err!("cannot read {location}: {cause}"))?;
    if stores.get_store(&url).is_err() {
        stores.register_store(&url, Arc::new(InMemory::new()));
    }
    let store = stores.get_store(&url)?;
    let key = object_store::path::Path::from_url_path(url.path())?;
    if store.head(&key).await.is_err() {
        store.put(&key, tokio::fs::read(path).await?.into()).await?;
    }
    *location = url.into();
    Ok(())
}
