//! Runs a portal, and sends its rows and its notes.

use datafusion::error::Result;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::Connection;
use crate::protocol::errors;
use crate::protocol::portal::{Portal, RunningStatement, Stage};

impl Connection {
    /// Sends a portal's rows, but at most `max_rows` of them. Returns the message that is to follow them.
    pub(super) async fn run_portal(&mut self, portal: &mut Portal, max_rows: Option<u64>) -> Result<Reply> {
        let columns = portal.columns.clone().unwrap_or_default();
        let running = match (std::mem::replace(&mut portal.stage, Stage::Empty), portal.copy.clone()) {
            (Stage::Empty, _) => return Ok(Reply::EmptyQueryResponse(EmptyQueryResponse::new())),
            (Stage::Command(command), _) => {
                return Ok(complete(portal, self.run_command(command, columns).await?, None));
            }
            (Stage::Done(tag), _) => return Ok(complete(portal, tag, portal.columns.as_ref().map(|_| 0))),
            (Stage::Planned(planned), Some(copy)) => {
                let n_rows = self.interrupt().guard(self.copy(*planned, copy, columns)).await?;
                return Ok(complete(portal, "COPY", Some(n_rows)));
            }
            (Stage::Planned(planned), None) => RunningStatement::start(*planned, columns, &self.session),
            (Stage::Running(running), _) => running,
        };
        self.interrupt().guard(self.send_rows(running, portal, max_rows)).await
    }

    async fn send_rows(
        &mut self,
        mut running: RunningStatement,
        portal: &mut Portal,
        max_rows: Option<u64>,
    ) -> Result<Reply> {
        let mut n_sent = 0;
        while let Some(row) = running.next_row().await {
            self.reply(Reply::DataRow(row)).await?;
            n_sent += 1;
            if Some(n_sent) == max_rows {
                self.send_notes(&running).await?;
                portal.stage = Stage::Running(running);
                return Ok(Reply::PortalSuspended(PortalSuspended::new()));
            }
        }
        let n_changed = self.finish(&mut running).await?;
        Ok(complete(portal, running.tag, n_changed.or(portal.columns.as_ref().map(|_| n_sent))))
    }

    /// Waits for a statement whose rows have all been read, and returns the number of rows that it has changed.
    pub(super) async fn finish(&mut self, running: &mut RunningStatement) -> Result<Option<u64>> {
        let outcome = running.task.join().await;
        // A warning about a file may explain an error, so notes are sent after a failure too.
        self.send_notes(running).await?;
        outcome
    }

    async fn send_notes(&mut self, running: &RunningStatement) -> Result<()> {
        for note in running.monitor.take_notes() {
            let text = note.text.trim_start_matches("Note: ");
            self.reply(if note.is_warning { errors::warning(text) } else { errors::notice(text) }).await?;
        }
        Ok(())
    }
}

fn complete(portal: &mut Portal, tag: &'static str, n_rows: Option<u64>) -> Reply {
    portal.stage = Stage::Done(tag);
    Reply::CommandComplete(CommandComplete::new(n_rows.map_or(tag.into(), |n_rows| format!("{tag} {n_rows}"))))
}
