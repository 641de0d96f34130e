//! Starts the server: binds its socket, prepares the state that clients share, and accepts connections.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use gbm_session::{Database, Role, Session};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::client::shared::Shared;
use crate::limits::root::Root;
use crate::limits::stores::RecordingRegistry;
use crate::protocol::login::{Authenticator, TlsFiles};
use crate::protocol::serve::{Gate, serve};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The name of the database's folder in the root, unless another folder is given.
const DEFAULT_DATABASE: &str = "gbm.db";
/// The default memory limit, as a fraction of the memory of the machine or of its container.
const DEFAULT_MEMORY_FRACTION: f64 = 0.7;

/// The settings of a server.
pub struct ServerConfig {
    /// The address to listen on, as `HOST:PORT`. Any address but loopback needs `tls`.
    pub address: String,
    /// The only folder whose files clients may read and write.
    pub root: PathBuf,
    /// The folder that keeps the tables, views and models.
    pub database: Option<PathBuf>,
    /// The server's certificate and key. If they are given, every client must use TLS.
    pub tls: Option<TlsFiles>,
    /// The limit in bytes for all clients' queries and temporary tables together.
    pub memory_limit: Option<usize>,
}

/// A server that has bound its socket, but accepts no client until [`Self::start`].
pub struct Server {
    listener: std::net::TcpListener,
    authenticator: Authenticator,
    generated_password: Option<String>,
    root: PathBuf,
    /// The files that clients must not reach, apart from those of the set-up.
    private_files: Vec<PathBuf>,
    stores: Arc<RecordingRegistry>,
}

impl Server {
    /// Binds the socket, and makes the root folder the working directory of the process.
    ///
    /// It also returns an unrestricted session for the set-up statements. Clients get the tables, attached databases
    /// and object stores that this session has when it is passed to [`Self::start`].
    pub fn bind(config: &ServerConfig) -> Result<(Self, Session)> {
        let (authenticator, generated_password) = Authenticator::load(config.tls.as_ref())?;
        let listener = listen(config)?;
        let private_files = config.tls.iter().map(|tls| tls.key.canonicalize()).collect::<Result<_, _>>()?;
        let root = config
            .root
            .canonicalize()
            .map_err(|error| exec_datafusion_err!("cannot use {} as the root: {error}", config.root.display()))?;
        let database = Database::open(config.database.as_ref().unwrap_or(&root.join(DEFAULT_DATABASE)))?;
        std::env::set_current_dir(&root)?;
        let memory_limit = config.memory_limit.or_else(default_memory_limit);
        let (state, stores) = RecordingRegistry::install(gbm_session::default_state(memory_limit)?)?;
        let server = Self { listener, authenticator, generated_password, root, private_files, stores };
        Ok((server, Session::start(state, Arc::new(database), Role::Setup, Arc::default())?))
    }

    /// Returns the address that the server is bound to.
    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns the random password that was generated if `GBM_PASSWORD` is not set.
    pub fn generated_password(&self) -> Option<&str> {
        self.generated_password.as_deref()
    }

    /// Starts to accept clients on background threads, which run until the process ends.
    ///
    /// `scripts` are the canonical paths of the files that the set-up has run. They may hold passwords.
    pub fn start(self, setup: Arc<Session>, scripts: Vec<PathBuf>) -> Result<()> {
        datafusion_gbm::large::give_each_call_its_own_threads();
        let root = Arc::new(Root::new(self.root, &[self.private_files, scripts, setup.database_paths()].concat()));
        let shared = Shared { setup, stores: self.stores, root, query_runtime: leak_runtime()? };
        let gate = Gate::new(self.authenticator);
        leak_runtime()?.spawn(accept(self.listener, Arc::new(gate), Arc::new(shared)));
        Ok(())
    }
}

fn listen(config: &ServerConfig) -> Result<std::net::TcpListener> {
    let address = &config.address;
    let cannot_listen = |error| exec_datafusion_err!("cannot listen on {address}: {error}");
    let resolved: Vec<_> = address.to_socket_addrs().map_err(cannot_listen)?.collect();
    if config.tls.is_none() && !resolved.iter().all(|address| address.ip().is_loopback()) {
        return exec_err!("{address} is not on loopback, so it needs TLS. Give --tls-cert and --tls-key");
    }
    let listener = std::net::TcpListener::bind(&resolved[..]).map_err(cannot_listen)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Returns `None` if the system does not say how much memory there is.
fn default_memory_limit() -> Option<usize> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    let bytes = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory());
    (bytes > 0).then_some((DEFAULT_MEMORY_FRACTION * bytes as f64) as usize)
}

/// Starts a runtime that lasts as long as the process.
fn leak_runtime() -> Result<Handle> {
    Ok(Box::leak(Box::new(gbm_sql::build_runtime()?)).handle().clone())
}

async fn accept(listener: std::net::TcpListener, gate: Arc<Gate>, shared: Arc<Shared>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((socket, _)) => _ = tokio::spawn(serve(socket, gate.clone(), shared.clone())),
            // The process may be out of file descriptors until another client leaves.
            Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}
