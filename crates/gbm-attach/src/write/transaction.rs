//! Keeps a transaction open in each attached database that a session's transaction has written to.

use std::sync::Arc;

use datafusion::error::Result;

use crate::catalog::AttachedDatabase;

/// Dropping this rolls back all the transactions.
#[derive(Default)]
pub struct AttachedTransactions {
    open: Vec<OpenTransaction>,
    /// The session's savepoints are named in each database by their numbers, from 0.
    n_savepoints: usize,
}

struct OpenTransaction {
    attached: Arc<AttachedDatabase>,
    /// The same database with the transaction's changes.
    changed: Arc<AttachedDatabase>,
}

impl AttachedTransactions {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Returns a database as the session sees it, with any changes that it has not committed.
    pub fn current(&self, database: &Arc<AttachedDatabase>) -> Arc<AttachedDatabase> {
        let open = self.open.iter().find(|open| Arc::ptr_eq(&open.attached, database));
        open.map_or(database, |open| &open.changed).clone()
    }

    /// Returns the database within its transaction, which is begun if need be.
    pub(crate) async fn join(&mut self, database: &Arc<AttachedDatabase>) -> Result<Arc<AttachedDatabase>> {
        let current = self.current(database);
        if current.database.is_in_transaction() {
            return Ok(current);
        }
        let changed = Arc::new(database.begin().await?);
        for number in 0..self.n_savepoints {
            changed.database.execute(&format!("SAVEPOINT s{number}")).await?;
        }
        self.open.push(OpenTransaction { attached: database.clone(), changed: changed.clone() });
        Ok(changed)
    }

    pub async fn add_savepoint(&mut self) -> Result<()> {
        self.execute(format!("SAVEPOINT s{}", self.n_savepoints)).await?;
        self.n_savepoints += 1;
        Ok(())
    }

    /// Undoes the changes since a savepoint, which stays. The later ones are removed.
    pub async fn roll_back_to(&mut self, number: usize) -> Result<()> {
        self.n_savepoints = number + 1;
        self.execute(format!("ROLLBACK TO SAVEPOINT s{number}")).await
    }

    /// Removes a savepoint and the later ones.
    pub async fn release(&mut self, number: usize) -> Result<()> {
        self.n_savepoints = number;
        self.execute(format!("RELEASE SAVEPOINT s{number}")).await
    }

    pub async fn commit(&self) -> Result<()> {
        for open in &self.open {
            open.changed.database.commit().await?;
        }
        Ok(())
    }

    async fn execute(&self, sql: String) -> Result<()> {
        for open in &self.open {
            open.changed.database.execute(&sql).await?;
        }
        Ok(())
    }
}
