//! Runs the statements that need no plan: those about transactions, settings and prepared statements.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use gbm_postgres_types::{SqlState, sql_error};
use gbm_session::{TransactionCommand, TransactionStatus};
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::messages::PgWireBackendMessage as Reply;

use super::Connection;
use crate::client::session::ClientSession;
use crate::protocol::commands::Command;

impl Connection {
    /// Runs a command, and returns its command tag.
    pub(super) async fn run_command(&mut self, command: Command, columns: Arc<Vec<FieldInfo>>) -> Result<&'static str> {
        self.session.apply_settings()?;
        if !matches!(command, Command::Transaction(_)) {
            self.session.session.transactions().check_not_failed()?;
        }
        let settings = &self.session.settings;
        Ok(match command {
            Command::Transaction(command) => self.run_transaction_command(command).await?,
            Command::SetDefaultModes(modes) => settings.set_default_modes(modes).map(|()| "SET")?,
            Command::Set { name, value, is_local } => {
                settings.set(&name, value.as_deref(), is_local).map(|()| "SET")?
            }
            Command::Reset(name) => settings.set(&name, None, false).map(|()| "RESET")?,
            Command::ResetAll => {
                settings.reset_all();
                "RESET"
            }
            Command::Show(name) => {
                let value = settings.get(&name)?;
                let mut encoder = DataRowEncoder::new(columns);
                encoder.encode_field(&value).map_err(|error| DataFusionError::External(error.into()))?;
                self.reply(Reply::DataRow(encoder.take_row())).await?;
                "SHOW"
            }
            Command::Deallocate(name) => {
                let is_deallocated = |other: &String| *other == name || name.eq_ignore_ascii_case("all");
                // The unnamed statement always stays.
                self.statements.retain(|other, _| other.is_empty() || !is_deallocated(other));
                "DEALLOCATE"
            }
            Command::Discard if self.status() != TransactionStatus::Implicit => {
                return Err(sql_error(SqlState::ACTIVE_SQL_TRANSACTION, "DISCARD cannot run inside a transaction"));
            }
            Command::Discard => {
                self.commit_implicit().await?;
                self.session = Arc::new(ClientSession::start(self.session.shared.clone(), &self.startup_parameters)?);
                "DISCARD ALL"
            }
            Command::CloseAll => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Ignored(tag) => tag,
        })
    }

    fn status(&self) -> TransactionStatus {
        self.session.session.transactions().status()
    }

    async fn run_transaction_command(&mut self, command: TransactionCommand) -> Result<&'static str> {
        use TransactionCommand::*;
        let tag = match command {
            Begin(_) => "BEGIN",
            SetModes(_) => "SET",
            Commit if self.status() != TransactionStatus::Failed => "COMMIT",
            Commit | Rollback | RollbackTo(_) => "ROLLBACK",
            Savepoint(_) => "SAVEPOINT",
            Release(_) => "RELEASE",
        };
        let ends = matches!(command, Commit | Rollback);
        if ends {
            self.portals.clear();
        }
        // The task goes on if the client leaves, so that a commit is not broken off half way.
        let session = self.session.clone();
        let task =
            self.session.shared.query_runtime.spawn(async move { session.session.transactions().run(command).await });
        task.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        if ends {
            self.session.settings.end_transaction(tag == "COMMIT");
        }
        Ok(tag)
    }

    /// Commits the statements so far, unless they follow a `BEGIN`.
    pub(super) async fn commit_implicit(&mut self) -> Result<()> {
        if self.status() == TransactionStatus::Implicit {
            self.run_transaction_command(TransactionCommand::Commit).await?;
        }
        Ok(())
    }

    pub(super) fn fail_transaction(&mut self) {
        self.session.session.transactions().fail();
        if self.status() == TransactionStatus::Implicit {
            self.session.settings.end_transaction(false);
        }
    }
}
