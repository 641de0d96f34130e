//! All that one transaction has changed: in the database, in temporary tables, in files and in attached databases.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use gbm_attach::AttachedTransactions;
use gbm_database::{Database, Entry, Savepoint, Transaction};
use gbm_files::PendingFiles;
use gbm_postgres_types::{SqlState, sql_error};

use crate::catalog::catalogs::Place;

/// Dropping this rolls the transaction back.
pub struct OpenTransaction {
    pub lasting: Transaction,
    pub temporary: Transaction,
    pub files: PendingFiles,
    pub attached: AttachedTransactions,
    savepoints: Vec<NamedSavepoint>,
}

struct NamedSavepoint {
    name: String,
    lasting: Savepoint,
    temporary: Savepoint,
    n_file_writes: usize,
}

impl OpenTransaction {
    pub fn begin(lasting: &Arc<Database>, temporary: &Arc<Database>) -> Self {
        Self {
            lasting: Transaction::begin(lasting.clone()),
            temporary: Transaction::begin(temporary.clone()),
            files: PendingFiles::default(),
            attached: AttachedTransactions::default(),
            savepoints: Vec::new(),
        }
    }

    /// Returns the transaction of the database that a place is in.
    pub fn of(&mut self, place: &Place) -> &mut Transaction {
        if place.is_temporary { &mut self.temporary } else { &mut self.lasting }
    }

    /// Sets the entry at a place, which must be locked. `None` removes it.
    pub fn set(&mut self, place: &Place, entry: Option<Entry>) {
        self.of(place).set(place.key.clone(), entry);
    }

    /// Returns whether a rollback would lose anything but temporary tables.
    pub fn has_changes(&self) -> bool {
        self.lasting.has_changes() || self.files.len() > 0 || !self.attached.is_empty()
    }

    pub async fn add_savepoint(&mut self, name: String) -> Result<()> {
        self.attached.add_savepoint().await?;
        let (lasting, temporary) = (self.lasting.savepoint(), self.temporary.savepoint());
        self.savepoints.push(NamedSavepoint { name, lasting, temporary, n_file_writes: self.files.len() });
        Ok(())
    }

    pub async fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let number = self.find_savepoint(name)?;
        self.savepoints.truncate(number + 1);
        let savepoint = &self.savepoints[number];
        self.lasting.roll_back_to(&savepoint.lasting);
        self.temporary.roll_back_to(&savepoint.temporary);
        self.files.truncate(savepoint.n_file_writes);
        self.attached.roll_back_to(number).await
    }

    pub async fn release(&mut self, name: &str) -> Result<()> {
        let number = self.find_savepoint(name)?;
        self.savepoints.truncate(number);
        self.attached.release(number).await
    }

    fn find_savepoint(&self, name: &str) -> Result<usize> {
        let number = self.savepoints.iter().rposition(|savepoint| savepoint.name == name);
        number.ok_or_else(|| sql_error(SqlState::S_E_INVALID_SPECIFICATION, format!("there is no savepoint {name}")))
    }

    /// Commits each place in turn, starting with those that are likeliest to refuse. No step can undo an earlier one.
    pub async fn commit(self) -> Result<()> {
        let Self { lasting, temporary, files, attached, .. } = self;
        if lasting.has_changes() {
            lasting.check()?;
        }
        attached.commit().await?;
        files.publish().await?;
        if lasting.has_changes() {
            let committed = tokio::task::spawn_blocking(|| lasting.commit()).await;
            committed.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))??;
        }
        temporary.commit()
    }
}
