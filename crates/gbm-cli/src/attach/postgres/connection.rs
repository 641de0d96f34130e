//! The connections to one Postgres database.
//!
//! Work that is abandoned is cancelled on the server too. Closing its socket is not enough, because a backend that is
//! computing, or waiting for a lock, does not look at its socket.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use tokio::runtime::Handle;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio::time::timeout;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Security;
use super::url::Settings;
use crate::failure::coded;

const MAX_IDLE: usize = 4;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// Each piece of work shares this lock until it has ended, or its cancel request has been sent.
static WORK_IN_PROGRESS: RwLock<()> = RwLock::const_new(());

/// Waits until Postgres has been told to stop all the work that this process has abandoned. Call it before exiting.
pub async fn wait_for_cancel_requests() {
    _ = timeout(CANCEL_TIMEOUT, WORK_IN_PROGRESS.write()).await;
}

pub struct Pool {
    config: Config,
    security: Security,
    idle: Mutex<Vec<Connection>>,
}

/// Dropping it closes its socket, which rolls back any transaction.
struct Connection {
    client: Client,
    _task: SpawnedTask<()>,
}

impl Pool {
    pub fn new(settings: Settings) -> Result<Self> {
        let Settings { mut config, tls } = settings;
        let security = Security::new(&tls, &config)?;
        config.ssl_mode(security.mode);
        Ok(Self { config, security, idle: Mutex::default() })
    }

    /// Lends a connection for one piece of work.
    pub async fn lease(&self) -> Result<Lease<'_>> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = match idle.filter(|connection| !connection.client.is_closed()) {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        Ok(Lease { pool: self, work: Some((connection, WORK_IN_PROGRESS.read().await)) })
    }

    async fn connect(&self) -> Result<Connection> {
        match self.config.connect(self.connector()).await {
            // An error of the socket reaches the client too.
            Ok((client, socket)) => Ok(Connection { client, _task: SpawnedTask::spawn(async { _ = socket.await }) }),
            Err(error) if error.to_string().contains("TLS") => {
                Err(coded("08006", format!("{}{}", message(&error), self.security.advice())))
            }
            Err(error) => Err(failed(error)),
        }
    }

    fn connector(&self) -> MakeRustlsConnect {
        self.security.connector.clone()
    }
}

/// A connection that is at work. Dropping it before [`Self::finish`] cancels that work.
pub struct Lease<'a> {
    pool: &'a Pool,
    work: Option<(Connection, RwLockReadGuard<'static, ()>)>,
}

impl Lease<'_> {
    pub fn client(&self) -> &Client {
        &self.work.as_ref().expect("a lease has its connection until it ends").0.client
    }

    /// Returns the work's outcome. After an error the connection is not used again, as a query may still be running.
    pub fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        if let Some((connection, _)) = self.work.take_if(|_| outcome.is_ok()) {
            let mut idle = self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.push(connection);
            idle.truncate(MAX_IDLE);
        }
        outcome
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let (Some((connection, in_progress)), Ok(runtime)) = (self.work.take(), Handle::try_current()) else { return };
        let (token, connector) = (connection.client.cancel_token(), self.pool.connector());
        runtime.spawn(async move {
            _ = timeout(CANCEL_TIMEOUT, token.cancel_query(connector)).await;
            // A pooler such as PgBouncer passes a cancel request on only while its client is connected.
            drop((connection, in_progress));
        });
    }
}

/// An error in the server's own words and with its SQLSTATE, if it gave any.
pub fn failed(error: tokio_postgres::Error) -> DataFusionError {
    coded(error.code().map_or("08006", |state| state.code()), message(&error))
}

fn message(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(reported), _) => match reported.detail() {
            Some(detail) => format!("Postgres: {}: {detail}", reported.message()),
            None => format!("Postgres: {}", reported.message()),
        },
        (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
        (None, None) => format!("Postgres: {error}"),
    }
}
