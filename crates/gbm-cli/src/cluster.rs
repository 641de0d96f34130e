//! The three roles of a Ballista cluster: scheduler, executor, and the shell as a client.

use std::fmt;
use std::fs::Permissions;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::default_session_builder;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;
use clap::Args;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use gbm_session::{QueryMonitor, S3Registry};
use tokio::net::{TcpListener, TcpStream};

use crate::size::parse_size;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The interval between the heartbeats of a busy executor that pulls its tasks. Ballista hard-codes it.
const HEARTBEAT_SECONDS: u64 = 5;

#[derive(Clone)]
pub struct Address {
    host: String,
    port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port))) if !host.is_empty() && !host.contains('/') => Ok(Self { host: host.into(), port }),
            _ => Err("write it as HOST:PORT, such as localhost:50050"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Executors pull their tasks by default. When Ballista 55 pushes tasks, it never frees the slots of a stage that it
/// rolls back, so a busy cluster hangs when it loses an executor.
#[derive(Args)]
struct Scheduling {
    /// Push tasks to executors: short jobs end sooner, but a lost executor can hang the cluster. Give it to every role
    #[arg(long)]
    push: bool,
}

impl Scheduling {
    fn policy(&self) -> TaskSchedulingPolicy {
        if self.push { TaskSchedulingPolicy::PushStaged } else { TaskSchedulingPolicy::PullStaged }
    }
}

#[derive(Args)]
pub struct Scheduler {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    bind: Address,
    /// The name by which executors reach this machine [default: the host of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Reassign an executor's tasks if it sends no heartbeat for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u64).range(HEARTBEAT_SECONDS + 2..))]
    executor_timeout: u64,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Scheduler {
    pub async fn run(self) -> Result<()> {
        log_warnings();
        let listener = listen(&self.bind.to_string()).await?;
        let address = listener.local_addr()?;
        let config = SchedulerConfig {
            bind_host: self.bind.host,
            external_host: advertised_host(self.advertise, address.ip())?,
            scheduling_policy: self.scheduling.policy(),
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            no_executors_grace_period_seconds: self.executor_timeout,
            override_session_builder: Some(Arc::new(|config| {
                let builder = SessionStateBuilder::new_from_existing(default_session_builder(config)?);
                let ctx =
                    SessionContext::new_with_state(builder.with_runtime_env(runtime_builder().build_arc()?).build());
                for function in gbm_sql::functions() {
                    ctx.register_udf(function);
                }
                Ok(ctx.state())
            })),
            ..SchedulerConfig::default()
        };
        println!("Scheduler listening on {address}");
        ballista_gbm::run_scheduler(config, listener).await.map_err(to_datafusion_error)
    }
}

#[derive(Args)]
pub struct Executor {
    /// The scheduler to work for
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    scheduler: Address,
    /// Where to serve results. Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    bind: Address,
    /// The port on which to receive pushed tasks [default: a free one]
    #[arg(long, value_name = "PORT", requires = "push")]
    task_port: Option<u16>,
    /// The name by which other machines reach this machine [default: the host of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// How many tasks to run at once [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    tasks: Option<usize>,
    /// The memory that those tasks share equally [default: most of the machine's]. If given, it limits training too
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Where to make the folder for shuffled, spilled and sharded rows [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
}

impl Executor {
    pub async fn run(self) -> Result<()> {
        log_warnings();
        check_reachable(&self.scheduler).await?;
        // Ballista announces the port numbers that it is given, so it cannot be given port 0. Free ports are bound
        // here to learn their numbers, and released just before Ballista binds them.
        let result_listener = listen(&self.bind.to_string()).await?;
        let address = result_listener.local_addr()?;
        let task_listener = listen(&SocketAddr::new(address.ip(), self.task_port.unwrap_or(0)).to_string()).await?;
        let work_dir = tempfile::Builder::new()
            .prefix("gbm-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(self.work_dir.unwrap_or_else(std::env::temp_dir))?;
        let spill_dir = work_dir.path().to_owned();
        let mut functions = BallistaFunctionRegistry::default();
        functions.scalar_functions =
            gbm_sql::functions().map(|function| (function.name().into(), function.into())).into();
        let config = ExecutorProcessConfig {
            override_function_registry: Some(Arc::new(functions)),
            override_runtime_producer: Some(Arc::new(move |_| {
                runtime_builder().with_temp_file_path(&spill_dir).build_arc()
            })),
            scheduler_host: self.scheduler.host.clone(),
            scheduler_port: self.scheduler.port,
            bind_host: url_host(address.ip()),
            external_host: Some(advertised_host(self.advertise, address.ip())?),
            port: address.port(),
            grpc_port: task_listener.local_addr()?.port(),
            task_scheduling_policy: self.scheduling.policy(),
            vcores: self.tasks.unwrap_or(0),
            memory_pool_size: self.memory_limit.map(|bytes| bytes as u64),
            work_dir: Some(work_dir.path().to_string_lossy().into()),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            ..ExecutorProcessConfig::default()
        };
        drop((result_listener, task_listener));
        println!("Executor listening on {address}, for the scheduler at {}", self.scheduler);
        ballista_gbm::run_executor(config).await.map_err(to_datafusion_error)
    }
}

/// Returns a state that runs its queries on the cluster.
pub async fn connect(scheduler: &Address, state: SessionState, monitor: Arc<QueryMonitor>) -> Result<SessionState> {
    check_reachable(scheduler).await?;
    Ok(ballista_gbm::connect_with_monitor(&format!("df://{scheduler}"), state, monitor).await?.state())
}

fn runtime_builder() -> RuntimeEnvBuilder {
    RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(S3Registry::default()))
}

/// Ballista reports lost executors and failed tasks only in its log. `RUST_LOG` changes the level.
fn log_warnings() {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
}

async fn check_reachable(scheduler: &Address) -> Result<()> {
    let attempt = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(scheduler.to_string())).await;
    attempt.unwrap_or_else(|elapsed| Err(elapsed.into())).map(drop).map_err(|error| {
        exec_datafusion_err!("cannot reach the scheduler at {scheduler}: {error}. Start one with `gbm scheduler`")
    })
}

async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| exec_datafusion_err!("cannot listen on {address}: {error}"))
}

/// Returns the host name by which other machines reach this one. Fails if the bound address needs a secret that is not
/// set.
fn advertised_host(name: Option<String>, bound: IpAddr) -> Result<String> {
    ballista_gbm::check_address(bound)?;
    name.or_else(|| (!bound.is_unspecified()).then(|| url_host(bound))).ok_or_else(|| {
        exec_datafusion_err!("other machines cannot connect to {bound}. Give this machine's name with --advertise")
    })
}

fn url_host(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

fn to_datafusion_error(error: ballista_core::error::BallistaError) -> DataFusionError {
    exec_datafusion_err!("{error}")
}
