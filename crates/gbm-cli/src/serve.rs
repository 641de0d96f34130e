//! `gbm serve`: runs the set-up files in a shell, and then serves Postgres clients until Ctrl-C.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use datafusion::error::Result;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use gbm_server::{Server, ServerConfig, TlsFiles};

use crate::failure::Failure;
use crate::shell::{Shell, read_script};
use crate::size::parse_size;

/// The number of rows that are printed for a query in a set-up file.
const SETUP_MAX_ROWS: MaxRows = MaxRows::Limited(40);

#[derive(Args)]
pub struct Serve {
    /// Where to listen. Port 0 picks a free one. Any address but loopback needs TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5433")]
    bind: String,
    /// The only folder whose files clients may read and write. Relative paths in SQL start there
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    /// The folder that keeps tables, views and models [default: gbm.db in the root]
    #[arg(long, value_name = "FOLDER")]
    database: Option<PathBuf>,
    /// The server's certificate and its chain, as PEM. Every client must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Run this file first, to attach databases and make tables for every client. May be repeated
    #[arg(short, long, value_name = "SETUP.sql")]
    file: Vec<PathBuf>,
    /// The memory limit for all clients' queries and temporary tables together: 500M, 8G [default: 70% of the machine's]
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
}

impl Serve {
    pub async fn run(self) -> Result<(), Failure> {
        // The files are read first, because `Server::bind` changes the working directory.
        let scripts = self.file.iter().map(|path| read_script(path)).collect::<Result<Vec<_>>>()?;
        let script_paths = Vec::from_iter(self.file.iter().flat_map(|path| path.canonicalize()));
        let tls = self.tls_cert.zip(self.tls_key).map(|(certificate, key)| TlsFiles { certificate, key });
        let config = ServerConfig {
            address: self.bind,
            root: self.root,
            database: self.database,
            tls,
            memory_limit: self.memory_limit,
        };
        let (server, setup) = Server::bind(&config)?;

        let mut shell = Shell::new(setup, PrintFormat::Table, SETUP_MAX_ROWS);
        for script in scripts {
            _ = shell.run_script(&script).await?;
        }
        shell.check_all_committed().await?;

        let (address, password) = (server.address()?, server.generated_password().map(String::from));
        server.start(shell.session, [script_paths, shell.included_files].concat())?;
        if let Some(password) = password {
            writeln!(io::stdout(), "Password: {password}")?;
        }
        writeln!(io::stdout(), "Listening on {address}")?;
        tokio::signal::ctrl_c().await?;
        Err(Failure::Interrupted)
    }
}
