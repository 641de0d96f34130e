//! Sends and receives the messages of a `COPY` to or from the client.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use datafusion::error::Result;
use futures::SinkExt;
use gbm_postgres_types::{SqlState, sql_error};
use pgwire::api::results::FieldInfo;
use pgwire::messages::copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};

use super::Connection;
use crate::client::session::Planned;
use crate::copy::statement::{ClientCopy, CopyFormat, FormatKind};
use crate::protocol::portal::RunningStatement;
use crate::protocol::task::Task;

impl Connection {
    /// `query` has the copied `columns`. Returns the number of rows.
    pub(super) async fn copy(
        &mut self,
        query: Planned,
        copy: Arc<ClientCopy>,
        columns: Arc<Vec<FieldInfo>>,
    ) -> Result<u64> {
        let (code, n_columns) = (i8::from(copy.format.kind == FormatKind::Binary), columns.len() as i16);
        let codes = vec![code.into(); columns.len()];
        let Some(insert) = copy.insert.clone() else {
            self.reply(Reply::CopyOutResponse(CopyOutResponse::new(code, n_columns, codes))).await?;
            return self.send_data(query, &copy.format, columns).await;
        };
        self.replies.send(Reply::CopyInResponse(CopyInResponse::new(code, n_columns, codes))).await?;
        let (data, format) = (self.receive_data().await?, copy.format.clone());
        let mut planning =
            Task::spawn(&self.session, async move |session| session.plan_copy_in(insert, data, format, columns).await);
        let mut running = RunningStatement::start(planning.join().await?, Arc::default(), &self.session);
        Ok(self.finish(&mut running).await?.unwrap_or_default())
    }

    async fn send_data(&mut self, query: Planned, format: &CopyFormat, columns: Arc<Vec<FieldInfo>>) -> Result<u64> {
        let (mut header, mut n_rows) = (format.encode_header(&columns), 0);
        let mut running = RunningStatement::start(query, columns, &self.session);
        // Clients take each message for one row, and expect the binary format's header in the same message as the
        // first.
        if format.has_header {
            self.send_message(std::mem::take(&mut header)).await?;
        }
        while let Some(row) = running.next_row().await {
            self.send_message([std::mem::take(&mut header), format.encode_row(&row)].concat()).await?;
            n_rows += 1;
        }
        self.finish(&mut running).await?;
        self.send_message([header, format.encode_end()].concat()).await?;
        self.reply(Reply::CopyDone(CopyDone::new())).await?;
        Ok(n_rows)
    }

    async fn send_message(&mut self, data: Vec<u8>) -> Result<()> {
        if data.is_empty() { Ok(()) } else { self.reply(Reply::CopyData(CopyData::new(data.into()))).await }
    }

    /// Stores all the client's data in a temporary file, so that a slow client holds no lock on the table.
    async fn receive_data(&mut self) -> Result<File> {
        let mut file = BufWriter::new(tempfile::tempfile()?);
        loop {
            match self.requests.recv().await {
                Some(Request::CopyData(message)) => file.write_all(&message.data)?,
                Some(Request::CopyDone(_)) => return Ok(file.into_inner().map_err(|error| error.into_error())?),
                Some(Request::Flush(_) | Request::Sync(_)) => {}
                Some(Request::CopyFail(failure)) => {
                    return Err(sql_error(
                        SqlState::QUERY_CANCELED,
                        format!("the client gave up the COPY: {}", failure.message),
                    ));
                }
                _ => return Err(sql_error(SqlState::PROTOCOL_VIOLATION, "a COPY takes only data until it is done")),
            }
        }
    }
}
