//! Recognises the statements that begin, divide and end a transaction.

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, TransactionAccessMode, TransactionIsolationLevel, TransactionMode};
use gbm_database::Isolation;

/// How a transaction works. `None` leaves a mode as it is.
#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub is_read_only: Option<bool>,
}

impl Modes {
    pub fn from_syntax(written: &[TransactionMode]) -> Self {
        use TransactionIsolationLevel::*;
        let mut modes = Self::default();
        for mode in written {
            match mode {
                TransactionMode::AccessMode(access) => {
                    modes.is_read_only = Some(*access == TransactionAccessMode::ReadOnly)
                }
                TransactionMode::IsolationLevel(ReadUncommitted | ReadCommitted) => {
                    modes.isolation = Some(Isolation::ReadCommitted)
                }
                TransactionMode::IsolationLevel(RepeatableRead | Snapshot) => {
                    modes.isolation = Some(Isolation::RepeatableRead)
                }
                TransactionMode::IsolationLevel(Serializable) => modes.isolation = Some(Isolation::Serializable),
            }
        }
        modes
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self { isolation: self.isolation.or(other.isolation), is_read_only: self.is_read_only.or(other.is_read_only) }
    }
}

#[derive(Clone)]
pub enum TransactionCommand {
    Begin(Modes),
    SetModes(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

impl TransactionCommand {
    /// Returns `None` for any other statement.
    pub fn from_syntax(statement: &ast::Statement) -> Result<Option<Self>> {
        use ast::Statement::*;
        let normalize = |name: &ast::Ident| IdentNormalizer::new(true).normalize(name.clone());
        Ok(Some(match statement {
            Commit { chain: true, .. } | Rollback { chain: true, .. } => {
                return not_impl_err!("AND CHAIN. Write BEGIN after it");
            }
            StartTransaction { modes, statements, .. } if statements.is_empty() => {
                Self::Begin(Modes::from_syntax(modes))
            }
            Set(ast::Set::SetTransaction { modes, snapshot: None, session: false }) => {
                Self::SetModes(Modes::from_syntax(modes))
            }
            Commit { .. } => Self::Commit,
            Rollback { savepoint: None, .. } => Self::Rollback,
            Rollback { savepoint: Some(name), .. } => Self::RollbackTo(normalize(name)),
            ast::Statement::Savepoint { name } => Self::Savepoint(normalize(name)),
            ReleaseSavepoint { name } => Self::Release(normalize(name)),
            _ => return Ok(None),
        }))
    }
}
