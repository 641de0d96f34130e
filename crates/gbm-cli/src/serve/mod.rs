//! `gbm serve`: the shell's SQL over Postgres' protocol.

mod commands;
mod connection;
mod errors;
mod login;
mod parameters;
mod pg_catalog;
mod portal;
mod session;
mod settings;
mod stores;
mod syntax;
mod tables;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::login::Door;
use self::stores::Stores;
use self::tables::Ledger;
use crate::catalogs::Catalogs;
use crate::failure::Failure;
use crate::root::Root;
use crate::shell::{self, Shell};
use crate::{depth, memory, script};

const MOST_CLIENTS: usize = 200;

#[derive(Args)]
pub struct Serve {
    /// Where to listen. Port 0 picks a free one. Any address but loopback needs TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5433")]
    bind: String,
    /// The only folder whose files clients may read and write. Relative paths in SQL start there
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    /// The server's certificate and its chain, as PEM. Every client must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Run this file first, to attach databases and make tables for every client. May be repeated
    #[arg(short, long, value_name = "SETUP.sql")]
    file: Vec<PathBuf>,
    /// The most memory for all clients' queries and tables together: 500M, 8G
    #[arg(short, long, value_name = "SIZE", value_parser = memory::parse_size)]
    memory_limit: Option<usize>,
}

/// What the connections share.
struct Server {
    door: Door,
    /// The session and the catalogs as the set-up left them.
    state: SessionState,
    catalogs: Catalogs,
    stores: Arc<Stores>,
    root: Arc<Root>,
    ledger: Ledger,
    places: Semaphore,
    /// Runs the queries. The connections have other threads, so that they hear a cancel however busy these are.
    engine: Handle,
}

impl Serve {
    pub async fn run(self) -> Result<(), Failure> {
        // They last as long as the process.
        let lasting_runtime = || depth::runtime().map(|runtime| Box::leak(Box::new(runtime)).handle().clone());
        let (engine, connections) = (lasting_runtime()?, lasting_runtime()?);
        let (listener, server) = self.start(engine).await?;
        connections.spawn(accept(listener, Arc::new(server)));
        tokio::signal::ctrl_c().await.map_err(|error| Failure::Error(error.into()))?;
        Err(Failure::Interrupted)
    }

    async fn start(self, engine: Handle) -> Result<(std::net::TcpListener, Server), Failure> {
        let (door, made_password) = Door::new(self.tls_cert.as_deref().zip(self.tls_key.as_deref()))?;
        let listener = self.listen()?;
        let scripts = self.file.iter().map(|path| script::read(path)).collect::<Result<Vec<_>>>()?;
        let root = Root::new(&self.root).and_then(|root| std::env::set_current_dir(root.folder()).map(|()| root));
        let root = Arc::new(
            root.map_err(|error| exec_datafusion_err!("cannot use {} as the root: {error}", self.root.display()))?,
        );

        let (state, stores) = Stores::record(shell::session_state(self.memory_limit)?)?;
        let mut shell = Shell::new(state, Arc::default(), PrintFormat::Table, MaxRows::Limited(40))?;
        for script in scripts {
            _ = shell.run(&script).await?;
        }
        datafusion_gbm::large::give_each_call_its_own_threads();
        let (state, catalogs) = shell.into_parts();
        let (ledger, places) = (Ledger::default(), Semaphore::new(MOST_CLIENTS));
        let announce = || {
            made_password.iter().try_for_each(|password| writeln!(std::io::stdout(), "Password: {password}"))?;
            writeln!(std::io::stdout(), "Listening on {}", listener.local_addr()?)
        };
        announce().map_err(|error| Failure::Error(error.into()))?;
        Ok((listener, Server { door, state, catalogs, stores, root, ledger, places, engine }))
    }

    fn listen(&self) -> Result<std::net::TcpListener> {
        let failed = |error| exec_datafusion_err!("cannot listen on {}: {error}", self.bind);
        let addresses: Vec<_> = std::net::ToSocketAddrs::to_socket_addrs(&self.bind).map_err(failed)?.collect();
        if self.tls_cert.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return exec_err!("{} is not on loopback, so it needs TLS. Give --tls-cert and --tls-key", self.bind);
        }
        let listener = std::net::TcpListener::bind(&addresses[..]).map_err(failed)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

async fn accept(listener: std::net::TcpListener, server: Arc<Server>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((socket, _)) => _ = tokio::spawn(connection::serve(socket, server.clone())),
            // The process may have run out of files for now.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
