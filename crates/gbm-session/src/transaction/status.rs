//! Keeps track of a session's transaction from one statement to the next, by Postgres' rules.

use std::sync::Arc;

use datafusion::error::Result;
use gbm_database::Database;
use gbm_postgres_types::{SqlState, sql_error};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::command::{Modes, TransactionCommand};
use super::open::OpenTransaction;

#[derive(Clone, Copy, PartialEq)]
pub enum TransactionStatus {
    /// There has been no `BEGIN`, so [`Transactions::commit_implicit`] ends the transaction.
    Implicit,
    /// The transaction lasts until `COMMIT` or `ROLLBACK`.
    Explicit,
    /// A statement has failed since `BEGIN`, and only a rollback can follow.
    Failed,
}

pub struct Transactions {
    pub(crate) lasting: Arc<Database>,
    temporary: Arc<Database>,
    current: Mutex<Current>,
    default_modes: Mutex<Modes>,
}

struct Current {
    /// A statement holds this while it changes anything. One that was cancelled may hold it a little longer, so a new
    /// transaction gets a new lock.
    open: Arc<AsyncMutex<OpenTransaction>>,
    status: TransactionStatus,
    modes: Modes,
}

impl Current {
    fn begin(lasting: &Arc<Database>, temporary: &Arc<Database>) -> Self {
        let open = Arc::new(OpenTransaction::begin(lasting, temporary).into());
        Self { open, status: TransactionStatus::Implicit, modes: Modes::default() }
    }
}

impl Transactions {
    pub(crate) fn new(lasting: Arc<Database>) -> Self {
        let temporary = Arc::default();
        Self {
            current: Current::begin(&lasting, &temporary).into(),
            lasting,
            temporary,
            default_modes: Mutex::default(),
        }
    }

    pub fn status(&self) -> TransactionStatus {
        self.current.lock().status
    }

    /// Returns the modes of the current transaction.
    pub fn modes(&self) -> Modes {
        self.current.lock().modes.or(*self.default_modes.lock())
    }

    /// Sets the modes of the transactions that do not choose their own.
    pub fn set_default_modes(&self, modes: Modes) {
        *self.default_modes.lock() = modes;
    }

    /// Fails if the transaction can only be rolled back.
    pub fn check_not_failed(&self) -> Result<()> {
        if self.status() == TransactionStatus::Failed {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(sql_error(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    /// Waits until no other statement is using the transaction, and returns it.
    pub(crate) async fn open(&self) -> OwnedMutexGuard<OpenTransaction> {
        let modes = self.modes();
        let open = self.current.lock().open.clone();
        let mut open = open.lock_owned().await;
        open.lasting.isolation = modes.isolation.unwrap_or_default();
        open
    }

    /// Returns whether a transaction that began with `BEGIN` has changes that it has not committed.
    pub async fn has_uncommitted_changes(&self) -> bool {
        self.status() == TransactionStatus::Explicit && self.open().await.has_changes()
    }

    /// Commits the statements so far, unless they follow a `BEGIN`.
    pub async fn commit_implicit(&self) -> Result<()> {
        if self.status() == TransactionStatus::Implicit { self.commit().await } else { Ok(()) }
    }

    /// Records that a statement has failed or was cancelled. Without a `BEGIN`, that rolls the transaction back.
    pub fn fail(&self) {
        match self.status() {
            TransactionStatus::Implicit => drop(self.start_next()),
            _ => self.current.lock().status = TransactionStatus::Failed,
        }
    }

    pub async fn run(&self, command: TransactionCommand) -> Result<()> {
        use TransactionCommand::*;
        if !matches!(command, Commit | Rollback | RollbackTo(_)) {
            self.check_not_failed()?;
        }
        match command {
            Begin(modes) | SetModes(modes) => {
                let mut current = self.current.lock();
                current.modes = modes.or(current.modes);
                if let Begin(_) = command {
                    current.status = TransactionStatus::Explicit;
                }
            }
            Commit if self.status() != TransactionStatus::Failed => self.commit().await?,
            Commit | Rollback => drop(self.start_next()),
            _ if self.status() == TransactionStatus::Implicit => {
                return Err(sql_error(
                    SqlState::NO_ACTIVE_SQL_TRANSACTION,
                    "a savepoint needs a transaction. Write BEGIN first",
                ));
            }
            Savepoint(name) => self.open().await.add_savepoint(name).await?,
            Release(name) => self.open().await.release(&name).await?,
            RollbackTo(name) => {
                self.open().await.roll_back_to(&name).await?;
                self.current.lock().status = TransactionStatus::Explicit;
            }
        }
        Ok(())
    }

    /// The transaction ends, whether or not its commit succeeds.
    async fn commit(&self) -> Result<()> {
        let ended = self.start_next();
        let open =
            std::mem::replace(&mut *ended.open.lock().await, OpenTransaction::begin(&self.lasting, &self.temporary));
        open.commit().await
    }

    /// Begins the next transaction, and returns the one before.
    fn start_next(&self) -> Current {
        std::mem::replace(&mut self.current.lock(), Current::begin(&self.lasting, &self.temporary))
    }
}
