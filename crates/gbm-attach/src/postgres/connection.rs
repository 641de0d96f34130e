//! Pools the connections to one Postgres database.
//!
//! Abandoned work is cancelled on the server too. Closing the socket is not enough, because a backend does not check
//! its socket while it computes or waits for a lock.

use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{SqlState, sql_error};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{MutexGuard, RwLock, RwLockReadGuard};
use tokio::time::timeout;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Security;
use super::url::Settings;

const MAX_IDLE_CONNECTIONS: usize = 4;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// Each lease holds a read lock until its work has ended or its cancel request has been sent. So the write lock can be
/// taken only when there is nothing left to cancel.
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

/// Dropping a connection closes its socket, which rolls back any open transaction.
pub struct Connection {
    client: Client,
    _task: SpawnedTask<()>,
}

/// The connection of a transaction. It is gone once work on it has been abandoned.
pub type KeptConnection = tokio::sync::Mutex<Option<Connection>>;

impl Pool {
    pub fn from_settings(settings: Settings) -> Result<Self> {
        let Settings { mut config, tls } = settings;
        let security = Security::load(&tls, &config)?;
        config.ssl_mode(security.mode);
        Ok(Self { config, security, idle: Mutex::default() })
    }

    /// Returns an idle connection, or a new one.
    pub async fn take(&self) -> Result<Connection> {
        let idle = self.idle.lock().pop();
        match idle.filter(|connection| !connection.client.is_closed()) {
            Some(connection) => Ok(connection),
            None => self.connect().await,
        }
    }

    /// Takes back a connection that is in no transaction.
    pub fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        idle.push(connection);
        idle.truncate(MAX_IDLE_CONNECTIONS);
    }

    /// Returns a connection for one piece of work. In a transaction, it waits for the transaction's connection.
    pub async fn lease<'a>(&'a self, transaction: Option<&'a KeptConnection>) -> Result<Lease<'a>> {
        let (connection, owner) = match transaction {
            Some(kept) => {
                let mut owner = kept.lock().await;
                let lost = || {
                    sql_error(
                        SqlState::CONNECTION_FAILURE,
                        "a cancelled statement has ended the transaction in Postgres",
                    )
                };
                (owner.take().ok_or_else(lost)?, Some(owner))
            }
            None => (self.take().await?, None),
        };
        Ok(Lease { pool: self, owner, work: Some((connection, WORK_IN_PROGRESS.read().await)) })
    }

    async fn connect(&self) -> Result<Connection> {
        match self.config.connect(self.connector()).await {
            // The client also reports an error of the socket, so this task can ignore it.
            Ok((client, socket)) => Ok(Connection { client, _task: SpawnedTask::spawn(async { _ = socket.await }) }),
            Err(error) if error.to_string().contains("TLS") => {
                Err(sql_error(SqlState::CONNECTION_FAILURE, format!("{}{}", message(&error), self.security.advice())))
            }
            Err(error) => Err(postgres_error(error)),
        }
    }

    fn connector(&self) -> MakeRustlsConnect {
        self.security.connector.clone()
    }
}

/// A connection that is in use. Dropping the lease without calling [`Self::finish`] cancels its query.
pub struct Lease<'a> {
    pool: &'a Pool,
    /// The transaction that the connection goes back to, if it is in one.
    owner: Option<MutexGuard<'a, Option<Connection>>>,
    work: Option<(Connection, RwLockReadGuard<'static, ()>)>,
}

impl Lease<'_> {
    pub fn client(&self) -> &Client {
        let (connection, _) = self.work.as_ref().expect("a lease has its connection until it ends");
        &connection.client
    }

    /// Ends the lease, and passes `outcome` through.
    /// After an error the connection does not return to the pool, because a query may still be running on it.
    pub fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        match (self.work.take_if(|_| outcome.is_ok() || self.owner.is_some()), &mut self.owner) {
            (Some((connection, _)), Some(owner)) => **owner = Some(connection),
            (Some((connection, _)), None) => self.pool.give_back(connection),
            (None, _) => {}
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
            // The connection is closed last, because a pooler such as PgBouncer forwards a cancel request only while
            // its client is connected.
            drop((connection, in_progress));
        });
    }
}

/// Converts an error of the Postgres client, and keeps the server's message and SQLSTATE if it sent them.
pub fn postgres_error(error: tokio_postgres::Error) -> DataFusionError {
    sql_error(error.code().cloned().unwrap_or(SqlState::CONNECTION_FAILURE), message(&error))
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
