//! Runs the `gbm_` functions on an Apache Ballista cluster. There is one call for each role: scheduler, executor and
//! client.
//!
//! Ballista does the scheduling, shuffling and retries. With `GROUP BY`, different groups train on different executors.
//! A single model of a large table trains on all the executors.
//!
//! To survive the loss of an executor, configure the scheduler and the executors with
//! `TaskSchedulingPolicy::PullStaged`, and see [`should_rerun`].
//!
//! Every role reads a shared secret from the variable `GBM_CLUSTER_SECRET`. Without one, it listens only on loopback.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! // In the scheduler's process:
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:50050").await?;
//! ballista_gbm::run_scheduler(Default::default(), listener).await?;
//!
//! // In each executor's:
//! ballista_gbm::run_executor(Default::default()).await?;
//!
//! // In the client's:
//! let local = datafusion::prelude::SessionContext::new();
//! let ctx = ballista_gbm::connect("df://localhost:50050", local.state()).await?;
//! ctx.sql("SELECT origin, gbm_train(late, hour, carrier) FROM flights GROUP BY origin").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod audit;
mod client;
mod codec;
mod job;
mod limits;
mod planner;
mod scan_codec;
mod scans;
mod secret;
mod sendable;
mod shards;
mod windows;

use std::net::Ipv4Addr;
use std::sync::Arc;

use ballista::prelude::SessionContextExt;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::extension::{EndpointOverrideFn, SessionConfigExt};
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_gbm::Monitor;
use datafusion_gbm::large::Settings;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tonic::service::InterceptorLayer;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::audit::AuditedJobs;
pub use crate::audit::should_rerun;
use crate::client::Client;
use crate::codec::TableCodec;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::planner::ClientPlanner;
use crate::scan_codec::ScanCodec;
pub use crate::secret::check_address;

/// Runs a scheduler that has the `gbm_` functions, until it fails. The scheduler cancels a job whose client has gone.
///
/// The session builder and the physical codec in `config` are kept. The logical codec, the config producer and the
/// message sizes are replaced.
pub async fn run_scheduler(mut config: SchedulerConfig, listener: TcpListener) -> Result<(), BallistaError> {
    check_address(listener.local_addr()?.ip())?;
    let build_session = config.override_session_builder.take().unwrap_or_else(|| Arc::new(default_session_builder));
    let config = SchedulerConfig {
        override_session_builder: Some(Arc::new(move |config| {
            let ctx = SessionContext::new_with_state(build_session(config)?);
            datafusion_gbm::register(&ctx)?;
            ctx.register_udaf(shards::load_function());
            windows::forbid_reversal(&ctx);
            Ok(ctx.state())
        })),
        override_config_producer: Some(Arc::new(|| session_config(SessionConfig::new()))),
        override_physical_codec: Some(Arc::new(ScanCodec::wrapping(config.override_physical_codec.clone()))),
        grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
        grpc_client_max_message_size: MAX_MESSAGE_BYTES,
        override_create_grpc_client_endpoint: Some(secret::endpoint_setup(
            config.override_create_grpc_client_endpoint.clone(),
        )),
        bind_port: listener.local_addr()?.port(),
        ..config
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let codec = Arc::new(TableCodec::for_scheduler(cluster.cluster_state()));
    let config = SchedulerConfig { override_logical_codec: Some(codec), ..config };
    let (abandon, mut abandoned) = tokio::sync::mpsc::unbounded_channel();
    let jobs = AuditedJobs { jobs: cluster.job_state(), abandon };
    let cluster = BallistaCluster::new(cluster.cluster_state(), Arc::new(jobs));
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    let canceller = scheduler.clone();
    let cancelling = async move {
        while let Some(job) = abandoned.recv().await {
            canceller.cancel_job(job).await?;
        }
        Ok(())
    };
    let service = SchedulerGrpcServer::new(scheduler)
        .max_decoding_message_size(MAX_MESSAGE_BYTES as usize)
        .max_encoding_message_size(MAX_MESSAGE_BYTES as usize);
    let mut server = Server::builder().layer(InterceptorLayer::new(secret::admit));
    let (server, incoming) = (server.add_service(service), TcpIncoming::from(listener).with_nodelay(Some(true)));
    tokio::select! {
        served = server.serve_with_incoming(incoming) => served.map_err(BallistaError::TonicError),
        Err(error) = cancelling => Err(error),
    }
}

/// Runs an executor that has the `gbm_` functions, until it is told to stop.
///
/// The functions in `config`'s registry are kept. The config producer and the message sizes are replaced. If `config`
/// has its own Flight service, the executor cannot hold shards, and takes no part in a model that trains on all the
/// executors.
pub async fn run_executor(config: ExecutorProcessConfig) -> Result<(), BallistaError> {
    check_address(config.bind_host.trim_matches(['[', ']']).parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()))?;
    let has_unguarded_port = matches!(config.task_scheduling_policy, TaskSchedulingPolicy::PushStaged)
        || config.override_arrow_flight_service.is_some();
    if secret::is_set() && has_unguarded_port {
        let message = format!(
            "pushed tasks, or another Flight service, would not check {}. Let the executor pull its tasks",
            secret::VARIABLE
        );
        return Err(BallistaError::Configuration(message));
    }
    // A function cannot reach its task's memory pool, so all training shares a separate pool of the executor's full
    // size.
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(bytes) = config.memory_pool_size {
        runtime = runtime.with_memory_limit(bytes as usize, 1.0);
    }
    let ctx = SessionContext::new_with_config_rt(SessionConfig::new(), runtime.build_arc()?);
    datafusion_gbm::register(&ctx)?;
    ctx.register_udaf(shards::load_function());
    // Ballista's default registry lacks the list functions, which queries need to read our results.
    let mut registry = BallistaFunctionRegistry::from(&ctx.state());
    if let Some(custom) = &config.override_function_registry {
        registry.scalar_functions.extend(custom.scalar_functions.clone());
        registry.aggregate_functions.extend(custom.aggregate_functions.clone());
        registry.window_functions.extend(custom.window_functions.clone());
        registry.higher_order_functions.extend(custom.higher_order_functions.clone());
    }
    let serve_shards = shards::serve(ctx.runtime_env().memory_pool.clone());
    let config = ExecutorProcessConfig {
        override_arrow_flight_service: config.override_arrow_flight_service.clone().or(Some(serve_shards)),
        override_function_registry: Some(Arc::new(registry)),
        override_config_producer: Some(Arc::new(|| session_config(SessionConfig::new()))),
        override_physical_codec: Some(Arc::new(ScanCodec::wrapping(config.override_physical_codec.clone()))),
        override_create_grpc_client_endpoint: Some(secret::endpoint_setup(
            config.override_create_grpc_client_endpoint.clone(),
        )),
        grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
        ..config
    };
    start_executor_process(Arc::new(config)).await
}

/// Returns a session that has the `gbm_` functions, and runs its queries on the cluster at `url`, such as
/// `df://localhost:50050`.
///
/// A table in the session's memory, such as a table of models, is sent with each query that reads it. The session does
/// not contact the scheduler until the first query.
pub async fn connect(url: &str, state: SessionState) -> Result<SessionContext> {
    connect_with_monitor(url, state, Arc::new(())).await
}

/// Does the same as [`connect`], and adds a monitor. The monitor receives the notes of the new models that a query
/// returns, and the progress of any training that this process drives.
pub async fn connect_with_monitor(
    url: &str,
    mut state: SessionState,
    monitor: Arc<dyn Monitor + Send>,
) -> Result<SessionContext> {
    let config = session_config(state.config().clone()).with_option_extension(Settings::default());
    *state.config_mut() = config.with_ballista_logical_extension_codec(Arc::new(TableCodec::default()));
    let state = SessionContext::remote_with_state(url, state).await?.state();
    let planner = Arc::new(ClientPlanner(Client {
        ballista: state.query_planner().clone(),
        scheduler: url.trim_start_matches("df://").into(),
        monitor: monitor.clone(),
    }));
    let ctx = SessionContext::new_with_state(SessionStateBuilder::from(state).with_query_planner(planner).build());
    datafusion_gbm::register_with_monitor(&ctx, monitor)?;
    Ok(ctx)
}

fn session_config(config: SessionConfig) -> SessionConfig {
    let earlier = config.ballista_override_create_grpc_client_endpoint();
    let earlier =
        earlier.map(|earlier| Arc::new(move |endpoint| earlier.configure_endpoint(endpoint)) as EndpointOverrideFn);
    config
        .upgrade_for_ballista()
        .with_ballista_override_create_grpc_client_endpoint(secret::endpoint_setup(earlier))
        .with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
        // The adaptive planner leaves a job hanging when an executor is lost.
        .with_ballista_adaptive_query_planner(false)
        // Ballista turns both of these off. A model from a file must be a view, or a join would copy it for every row.
        // Scalar subqueries are safe to keep, because the client evaluates them before the scheduler sees the plan.
        .set_bool("datafusion.execution.parquet.schema_force_view_types", true)
        .set_bool("datafusion.optimizer.enable_physical_uncorrelated_scalar_subquery", true)
}
