//! Answers one client's requests, in Postgres' simple and extended query protocols.
//!
//! pgwire reads and writes the messages. Its query handlers are not used, because they collect a whole result before
//! they send any of it, and notice neither a cancel request nor a closed socket once a query has begun.
//!
//! As in Postgres, the statements of one `Query`, or those up to a `Sync`, are one transaction unless `BEGIN` says
//! otherwise. A commit is never interrupted, so a client that gets no error knows that its changes last.

mod commands;
mod copy;
mod extended;
mod results;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::error::Result;
use futures::SinkExt;
use futures::stream::SplitSink;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_session::TransactionStatus;
use pgwire::api::{ConnectionHandle, Type};
use pgwire::messages::response::{self, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use super::errors;
use super::interrupt::Interrupt;
use super::login::Socket;
use super::portal::{Portal, ToldTypes};
use super::task::Task;
use crate::client::session::ClientSession;
use crate::client::syntax::Parsed;

pub struct Connection {
    replies: SplitSink<Socket, Reply>,
    requests: Receiver<Request>,
    session: Arc<ClientSession>,
    /// The user, database and settings that the client sent at login. `DISCARD` starts a new session from them.
    startup_parameters: HashMap<String, String>,
    /// The prepared statements by name. The unnamed statement has the empty name, and so has the unnamed portal.
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    /// Whether an error has occurred since the last `Sync`. The extended protocol skips all requests until the next
    /// one.
    is_skipping: bool,
    /// Cancelled by a cancel request for the request that is being answered.
    cancelled: CancellationToken,
}

#[derive(Clone, Default)]
struct Prepared {
    /// `None` if the client's text has no statement.
    parsed: Option<Arc<Parsed>>,
    parameter_types: Vec<Type>,
    told_types: ToldTypes,
}

impl Connection {
    pub fn new(
        replies: SplitSink<Socket, Reply>,
        requests: Receiver<Request>,
        session: Arc<ClientSession>,
        startup_parameters: HashMap<String, String>,
    ) -> Self {
        let (statements, portals, cancelled) = Default::default();
        Self { replies, requests, session, startup_parameters, statements, portals, is_skipping: false, cancelled }
    }

    /// Answers requests until there are no more. It fails only if the client cannot be reached.
    pub async fn answer_requests(&mut self, cancel_handle: &ConnectionHandle) -> Result<()> {
        while let Some(request) = self.requests.recv().await {
            if self.is_skipping && !matches!(request, Request::Sync(_)) {
                continue;
            }
            let (cancel_request, cancelled) = (cancel_handle.start_query().await, CancellationToken::new());
            self.cancelled = cancelled.clone();
            let pass_on_cancel = async {
                if cancel_request.await.is_ok() {
                    cancelled.cancel();
                }
                std::future::pending().await
            };
            tokio::select! {
                outcome = self.answer(request) => outcome?,
                () = pass_on_cancel => {}
            }
        }
        Ok(())
    }

    /// Handles a request, and sends any error to the client.
    async fn answer(&mut self, request: Request) -> Result<()> {
        let needs_ready_reply = matches!(request, Request::Query(_) | Request::Sync(_));
        let outcome = self.handle(request).await;
        self.is_skipping = outcome.is_err() && !needs_ready_reply;
        if let Err(error) = outcome {
            self.fail_transaction();
            self.replies.send(errors::error(&error)).await?;
        }
        if needs_ready_reply {
            let status = match self.session.session.transactions().status() {
                TransactionStatus::Explicit => response::TransactionStatus::Transaction,
                TransactionStatus::Failed => response::TransactionStatus::Error,
                TransactionStatus::Implicit => {
                    self.portals.clear();
                    response::TransactionStatus::Idle
                }
            };
            self.replies.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        }
        Ok(())
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => self.query(query.query).await,
            Request::Parse(parse) => self.interrupt().guard(self.parse(parse)).await,
            Request::Bind(bind) => self.interrupt().guard(self.bind(bind)).await,
            Request::Describe(describe) => self.interrupt().guard(self.describe(describe)).await,
            Request::Execute(execute) => self.execute(execute).await,
            Request::Close(close) => self.close(close).await,
            Request::Flush(_) => Ok(self.replies.flush().await?),
            Request::Sync(_) => self.commit_implicit().await,
            // A client goes on sending the data of a `COPY` until it learns that the statement has failed.
            Request::CopyData(_) | Request::CopyDone(_) | Request::CopyFail(_) => Ok(()),
            _ => Err(sql_error(SqlState::PROTOCOL_VIOLATION, "that message has no use here")),
        }
    }

    /// Handles the simple protocol's `Query`, which may hold several statements.
    async fn query(&mut self, sql: String) -> Result<()> {
        let statements = self.interrupt().guard(parse_sql(&self.session, sql)).await?;
        if statements.is_empty() {
            return self.reply(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await;
        }
        for (n_later, parsed) in (0..statements.len()).rev().zip(statements) {
            let prepared = Prepared { parsed: Some(Arc::new(parsed)), ..Prepared::default() };
            let mut portal = self.interrupt().guard(self.make_portal(&prepared, Vec::new(), &[])).await?;
            if let description @ Reply::RowDescription(_) = portal.describe() {
                self.reply(description).await?;
            }
            let ending = self.run_portal(&mut portal, None).await?;
            if n_later == 0 {
                self.commit_implicit().await?;
            }
            self.reply(ending).await?;
        }
        Ok(())
    }

    /// The timeout is read for each statement, because an earlier statement may have set it.
    fn interrupt(&self) -> Interrupt {
        Interrupt { cancelled: self.cancelled.clone(), timeout: self.session.settings.statement_timeout() }
    }

    /// Queues a reply, which is sent with the next flush.
    async fn reply(&mut self, reply: Reply) -> Result<()> {
        Ok(self.replies.feed(reply).await?)
    }
}

async fn parse_sql(session: &Arc<ClientSession>, sql: String) -> Result<Vec<Parsed>> {
    Task::spawn(session, async move |session| session.parse(&sql)).join().await
}
