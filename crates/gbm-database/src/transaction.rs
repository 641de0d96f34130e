//! Collects changes to a database, which others see only after the commit.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{SqlState, sql_error};

use crate::catalog::{Catalog, Changes, DEFAULT_SCHEMA, Entry, Key};
use crate::database::Database;
use crate::locks::LockOwner;

/// Which commits of other transactions a transaction sees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Isolation {
    /// Each statement sees all that were committed before it.
    #[default]
    ReadCommitted,
    /// It sees those before its first statement, and cannot change a table that a later one has changed.
    RepeatableRead,
    /// As `RepeatableRead`, but it can change nothing if there has been any later one.
    Serializable,
}

/// The changes that a transaction had made at some point.
pub struct Savepoint(Changes);

/// Dropping a transaction rolls it back, and releases its locks.
pub struct Transaction {
    pub isolation: Isolation,
    database: Arc<Database>,
    /// The catalog that the first statement saw, unless each statement sees the latest.
    first_catalog: Option<Arc<Catalog>>,
    changes: Changes,
    locks: LockOwner,
}

impl Transaction {
    pub fn begin(database: Arc<Database>) -> Self {
        let locks = LockOwner::register(database.locks.clone());
        Self { isolation: Isolation::default(), database, first_catalog: None, changes: Changes::new(), locks }
    }

    pub fn database(&self) -> &Arc<Database> {
        &self.database
    }

    /// Returns the catalog as the next statement sees it, with this transaction's changes.
    pub fn catalog(&mut self) -> Arc<Catalog> {
        let committed = match self.isolation {
            Isolation::ReadCommitted => self.database.latest(),
            _ => self.first_catalog.get_or_insert_with(|| self.database.latest()).clone(),
        };
        if self.changes.is_empty() { committed } else { Arc::new(committed.with_changes(&self.changes)) }
    }

    /// Waits until no other transaction is changing an entry, and keeps the others from doing so until this one ends.
    /// A statement must lock an entry before it reads the entry in order to change it.
    pub async fn lock(&mut self, key: &Key) -> Result<()> {
        self.locks.acquire(key).await?;
        match &self.first_catalog {
            Some(first) if !first.agrees_with(&self.database.latest(), key) => Err(conflict(key)),
            _ => Ok(()),
        }
    }

    /// Sets an entry, which must be locked. `None` removes it.
    pub fn set(&mut self, key: Key, entry: Option<Entry>) {
        self.changes.insert(key, entry.map(Arc::new));
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.changes.clone())
    }

    pub fn roll_back_to(&mut self, savepoint: &Savepoint) {
        self.changes = savepoint.0.clone();
    }

    /// Fails if the transaction is in conflict with one that has been committed, so that its own commit would fail.
    pub fn check(&self) -> Result<()> {
        let latest = self.database.latest();
        self.check_against(&latest, &latest.with_changes(&self.changes))
    }

    /// Makes the changes last, and visible to others. It blocks until they are on the disk.
    pub fn commit(self) -> Result<()> {
        if self.has_changes() {
            self.database.commit(&self.changes, |old, new| self.check_against(old, new))
        } else {
            Ok(())
        }
    }

    fn check_against(&self, old: &Arc<Catalog>, new: &Catalog) -> Result<()> {
        let is_outdated = self.first_catalog.as_ref().is_some_and(|first| !Arc::ptr_eq(first, old));
        if self.isolation == Isolation::Serializable && is_outdated && self.has_changes() {
            return Err(conflict("the database"));
        }
        // One transaction may drop a schema while another creates a table in it. The later one must fail.
        for (key, entry) in &self.changes {
            let (Key::Schema(schema) | Key::Relation { schema, .. }) = key else { continue };
            let schema_key = Key::Schema(schema.clone());
            let is_missing = schema != DEFAULT_SCHEMA && new.get(&schema_key).is_none();
            if is_missing && (entry.is_some() || new.relation_names(schema).next().is_some()) {
                return Err(conflict(schema_key));
            }
        }
        Ok(())
    }
}

fn conflict(changed: impl std::fmt::Display) -> DataFusionError {
    let message = format!("could not serialize access: another transaction has changed {changed}. Try again");
    sql_error(SqlState::T_R_SERIALIZATION_FAILURE, message)
}
