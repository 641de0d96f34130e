//! What every kind of change works with.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::LogicalPlan;
use gbm_database::{Entry, Relation};
use gbm_postgres_types::{SqlState, sql_error};

use crate::catalog::catalogs::Place;
use crate::catalog::open::Scope;
use crate::transaction::open::OpenTransaction;

/// A statement that has locked its places, and has been planned on their present entries.
pub struct Writer<'a> {
    pub scope: &'a Scope,
    pub transaction: &'a mut OpenTransaction,
    /// Whether the statement is in a server's set-up file.
    pub is_setup: bool,
}

impl<'a> Writer<'a> {
    pub fn pool(&self) -> &'a Arc<dyn MemoryPool> {
        &self.scope.state.runtime_env().memory_pool
    }

    pub async fn start_query(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        gbm_sql::execute_query(plan, &self.scope.state).await
    }

    /// Returns the table or the view at a place, or fails if there is none.
    pub fn existing(&self, place: &Place) -> Result<&'a Relation> {
        let missing = || sql_error(SqlState::UNDEFINED_TABLE, format!("Table '{}' doesn't exist.", place.name()));
        self.scope.catalogs.relation(place).ok_or_else(missing)
    }

    /// Puts a new or a changed table at a place.
    pub fn set_relation(&mut self, place: &Place, relation: Relation) {
        let is_from_setup = relation.is_from_setup && self.is_setup;
        self.transaction.set(place, Some(Entry::Relation(Relation { is_from_setup, ..relation })));
    }
}

pub fn already_exists(place: &Place, advice: &str) -> DataFusionError {
    sql_error(SqlState::DUPLICATE_TABLE, format!("Table '{}' already exists{advice}", place.name()))
}
