//! The `gbm_` functions on an Apache Ballista cluster: one call for each of the three roles.
//!
//! Scheduling, shuffling and retries are Ballista's. Groups train on different executors; one model trains on one.
//!
//! ```no_run
//! # async fn example() -> datafusion::error::Result<()> {
//! let scheduler = ballista_gbm::scheduler_config(); // for ballista_scheduler::scheduler_process::start_server
//! let executor = ballista_gbm::executor_config(); // for ballista_executor::executor_process::start_executor_process
//!
//! let local = datafusion::prelude::SessionContext::new();
//! let ctx = ballista_gbm::connect("df://localhost:50050", local.state()).await?;
//! ctx.sql("SELECT origin, gbm_train(late, hour, carrier) FROM flights GROUP BY origin").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod codec;
mod planner;

use std::sync::Arc;

use ballista::prelude::SessionContextExt;
use ballista_core::extension::SessionConfigExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::codec::TableCodec;
use crate::planner::ClientPlanner;

/// The largest message between two processes. Ballista's own 16 MiB is less than one batch of models.
const MESSAGE_BYTES: u32 = 1 << 30;

/// Ballista's default configuration of a scheduler, with the functions added and room for large models.
pub fn scheduler_config() -> SchedulerConfig {
    SchedulerConfig {
        override_session_builder: Some(Arc::new(|config| {
            let ctx = SessionContext::new_with_state(default_session_builder(config)?);
            datafusion_gbm::register(&ctx)?;
            Ok(ctx.state())
        })),
        override_config_producer: Some(Arc::new(|| session_config(SessionConfig::new()))),
        override_logical_codec: Some(Arc::new(TableCodec::default())),
        grpc_server_max_decoding_message_size: MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES,
        grpc_client_max_message_size: MESSAGE_BYTES,
        ..SchedulerConfig::default()
    }
}

/// Ballista's default configuration of an executor, with the functions added and room for large models.
pub fn executor_config() -> ExecutorProcessConfig {
    // Ballista's default registry lacks the functions on lists, with which results are read.
    let mut registry = BallistaFunctionRegistry::from(&SessionContext::new().state());
    registry.scalar_functions.extend(datafusion_gbm::scalar_functions().into_iter().map(|f| (f.name().into(), f)));
    registry
        .aggregate_functions
        .extend(datafusion_gbm::aggregate_functions().into_iter().map(|f| (f.name().into(), f)));
    ExecutorProcessConfig {
        override_function_registry: Some(Arc::new(registry)),
        override_config_producer: Some(Arc::new(|| session_config(SessionConfig::new()))),
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        ..ExecutorProcessConfig::default()
    }
}

/// A session with the functions added, whose queries run on the cluster at `url`, such as `df://localhost:50050`.
///
/// Tables in the session's memory, such as a table of models, are sent along with each query that reads them.
/// The scheduler is first contacted by the first query.
pub async fn connect(url: &str, mut state: SessionState) -> Result<SessionContext> {
    let config = session_config(state.config().clone());
    *state.config_mut() = config.with_ballista_logical_extension_codec(Arc::new(TableCodec::default()));
    let state = SessionContext::remote_with_state(url, state).await?.state();
    let planner = Arc::new(ClientPlanner(state.query_planner().clone()));
    let ctx = SessionContext::new_with_state(SessionStateBuilder::from(state).with_query_planner(planner).build());
    datafusion_gbm::register(&ctx)?;
    Ok(ctx)
}

fn session_config(config: SessionConfig) -> SessionConfig {
    config
        .upgrade_for_ballista()
        .with_ballista_grpc_client_max_message_size(MESSAGE_BYTES as usize)
        // The adaptive planner leaves a job hanging when an executor is lost.
        .with_ballista_adaptive_query_planner(false)
        // Ballista turns both off. Only as a view does a model from a file stay one copy through a join,
        // and the client answers scalar subqueries before the scheduler sees them.
        .set_bool("datafusion.execution.parquet.schema_force_view_types", true)
        .set_bool("datafusion.optimizer.enable_physical_uncorrelated_scalar_subquery", true)
}
