//! Builds the DataFusion state that every session starts from.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use datafusion_gbm::large::Settings;

use crate::stores::s3::{self, S3Registry};

/// Returns a state with the settings of the `DATAFUSION_*` variables, and with a memory limit in bytes if one is given.
pub fn default_state(memory_limit: Option<usize>) -> Result<SessionState> {
    let mut config =
        SessionConfig::from_env()?.with_information_schema(true).with_option_extension(Settings::default());
    config.options_mut().format.null = "NULL".into();
    // By default DataFusion caches a folder's list of files forever, so a later query would miss new files.
    let mut runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
    if s3::has_custom_endpoint() {
        runtime = runtime.with_object_store_registry(Arc::new(S3Registry::default()));
    }
    if let Some(limit) = memory_limit {
        runtime = runtime.with_memory_pool(Arc::new(GreedyMemoryPool::new(limit)));
    }
    let builder = SessionStateBuilder::new().with_default_features();
    Ok(builder.with_config(config).with_runtime_env(runtime.build_arc()?).build())
}
