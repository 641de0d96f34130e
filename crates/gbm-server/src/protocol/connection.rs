//! Runs one client's connection, in Postgres' simple and extended query protocols.
//!
//! pgwire reads and writes the messages. Its query handlers are not used, because they collect a whole result before
//! they send any of it, and notice neither a cancel request nor a closed socket once a query has begun.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use futures::stream::SplitSink;
use futures::{SinkExt, StreamExt};
use gbm_postgres_types::{SqlState, sql_error};
use gbm_session::describe_error;
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::api::{ClientInfo, ConnectionHandle, Type};
use pgwire::messages::data::{NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_PORTAL,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

use super::commands::Command;
use super::errors;
use super::login::{Authenticator, Socket};
use super::portal::{Portal, RunningStatement, Stage, is_binary};
use super::task::Task;
use crate::client::parameters;
use crate::client::session::ClientSession;
use crate::client::shared::Shared;
use crate::client::syntax::Parsed;

const MAX_CLIENTS: usize = 200;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The number of requests that are read in advance, so that a closed socket is noticed while an earlier request runs.
const READ_AHEAD: usize = 64;

/// Decides which clients may connect: those that know the password, up to [`MAX_CLIENTS`] at once.
pub struct Gate {
    authenticator: Authenticator,
    client_slots: Semaphore,
}

impl Gate {
    pub fn new(authenticator: Authenticator) -> Self {
        Self { authenticator, client_slots: Semaphore::new(MAX_CLIENTS) }
    }
}

/// Logs a client in, and answers its requests until it disconnects.
pub async fn serve(socket: TcpStream, gate: Arc<Gate>, shared: Arc<Shared>) {
    let login = tokio::time::timeout(LOGIN_TIMEOUT, gate.authenticator.log_in(socket));
    let Ok(Some(mut socket)) = login.await else { return };
    let Ok(_slot) = gate.client_slots.try_acquire() else {
        let message = format!("the server already has {MAX_CLIENTS} clients");
        _ = socket.send(errors::fatal(SqlState::TOO_MANY_CONNECTIONS, &message)).await;
        return;
    };
    let Some(cancel_handle) = socket.session_extensions().get::<Arc<ConnectionHandle>>() else { return };
    let startup_parameters = socket.metadata().clone();
    let session = match ClientSession::start(shared, &startup_parameters) {
        Ok(session) => Arc::new(session),
        Err(error) => {
            _ = socket.send(errors::fatal(SqlState::INVALID_PARAMETER_VALUE, &describe_error(&error).message)).await;
            return;
        }
    };
    let (replies, mut requests) = socket.split();
    let mut connection = Connection {
        replies,
        session,
        startup_parameters,
        statements: HashMap::new(),
        portals: HashMap::new(),
        transaction: None,
        is_skipping: false,
    };
    let (sender, mut queue) = mpsc::channel(READ_AHEAD);
    let read_requests = async {
        while let Some(Ok(request)) = requests.next().await {
            if matches!(request, Request::Terminate(_)) || sender.send(request).await.is_err() {
                break;
            }
        }
    };
    let answer_requests = async {
        while let Some(request) = queue.recv().await {
            if connection.answer(request, &cancel_handle).await.is_err() {
                break;
            }
        }
    };
    // When the client leaves, `read_requests` ends. That drops the request that is running, which stops its work.
    tokio::select! {
        () = read_requests => {}
        () = answer_requests => {}
    }
}

struct Connection {
    replies: SplitSink<Socket, Reply>,
    session: Arc<ClientSession>,
    /// The user, database and settings that the client sent at login. `DISCARD` starts a new session from them.
    startup_parameters: HashMap<String, String>,
    /// The prepared statements by name. The unnamed statement has the empty name, and so has the unnamed portal.
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    transaction: Option<Transaction>,
    /// Whether an error has occurred since the last `Sync`. The extended protocol skips all requests until the next
    /// one.
    is_skipping: bool,
}

/// The state between `BEGIN` and `COMMIT` or `ROLLBACK`. Each statement still takes effect at once.
#[derive(Default)]
struct Transaction {
    /// Whether a statement has changed anything, in which case `ROLLBACK` warns that it undoes nothing.
    has_changes: bool,
}

#[derive(Clone)]
struct Prepared {
    /// `None` if the client's text has no statement.
    parsed: Option<Arc<Parsed>>,
    parameter_types: Vec<Type>,
}

impl Connection {
    /// Handles a request, and sends any error to the client. It fails only if the client cannot be reached.
    async fn answer(&mut self, request: Request, cancel_handle: &ConnectionHandle) -> Result<()> {
        let needs_ready_reply = matches!(request, Request::Query(_) | Request::Sync(_));
        if self.is_skipping && !matches!(request, Request::Sync(_)) {
            return Ok(());
        }
        let cancelled = cancel_handle.start_query().await;
        let timeout = self.session.settings.statement_timeout();
        let outcome = tokio::select! {
            outcome = self.handle(request) => outcome,
            Ok(()) = cancelled => Err(sql_error(SqlState::QUERY_CANCELED, "canceling statement due to user request")),
            () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => Err(timed_out()),
        };
        self.is_skipping = outcome.is_err() && !needs_ready_reply;
        if let Err(error) = outcome {
            self.replies.send(errors::error(&error)).await?;
        }
        if needs_ready_reply {
            let status = if self.transaction.is_some() {
                TransactionStatus::Transaction
            } else {
                self.portals.clear();
                TransactionStatus::Idle
            };
            self.replies.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        }
        Ok(())
    }

    /// Queues a reply, which is sent with the next flush.
    async fn reply(&mut self, reply: Reply) -> Result<()> {
        Ok(self.replies.feed(reply).await?)
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => self.query(query.query).await,
            Request::Parse(parse) => self.parse(parse).await,
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(describe) => self.describe(describe).await,
            Request::Execute(execute) => self.execute(execute).await,
            Request::Close(close) => self.close(close).await,
            Request::Flush(_) => Ok(self.replies.flush().await?),
            Request::Sync(_) => Ok(()),
            _ => Err(sql_error(SqlState::PROTOCOL_VIOLATION, "that message has no use here")),
        }
    }

    async fn parse_sql(&self, sql: String) -> Result<Vec<Parsed>> {
        Task::spawn(&self.session, async move |session| session.parse(&sql)).join().await
    }

    /// Handles the simple protocol's `Query`, which may hold several statements.
    async fn query(&mut self, sql: String) -> Result<()> {
        let statements = self.parse_sql(sql).await?;
        if statements.is_empty() {
            return self.reply(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await;
        }
        for parsed in statements {
            // The timeout is read for each statement, because an earlier statement may have set it.
            let timeout = self.session.settings.statement_timeout().unwrap_or(Duration::MAX);
            let prepared = Prepared { parsed: Some(Arc::new(parsed)), parameter_types: Vec::new() };
            let work = async {
                let mut portal = self.make_portal(&prepared, Vec::new(), &[]).await?;
                if portal.columns.is_some() {
                    self.reply(row_description(&portal)).await?;
                }
                self.run_portal(&mut portal, None).await
            };
            tokio::time::timeout(timeout, work).await.map_err(|_| timed_out())??;
        }
        Ok(())
    }

    /// Handles `Parse`, which makes a prepared statement.
    async fn parse(&mut self, request: Parse) -> Result<()> {
        let mut statements = self.parse_sql(request.query).await?;
        if statements.len() > 1 {
            return Err(sql_error(SqlState::SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement"));
        }
        let known_type = |&oid| Type::from_oid(oid).filter(|pg_type| pg_type != &Type::UNKNOWN);
        let mut declared_types: Vec<_> = request.type_oids.iter().map(known_type).collect();
        let prepare = async move |session: Arc<ClientSession>| {
            let Some(mut parsed) = statements.pop() else {
                return Ok(Prepared { parsed: None, parameter_types: Vec::new() });
            };
            parameters::add_undeclared(&mut parsed.statement, &mut declared_types);
            let parameter_types = session.parameter_types(&parsed, &declared_types).await;
            Ok(Prepared { parsed: Some(Arc::new(parsed)), parameter_types })
        };
        let prepared = Task::spawn(&self.session, prepare).join().await?;
        self.statements.insert(request.name.unwrap_or_default(), prepared);
        self.reply(Reply::ParseComplete(ParseComplete::new())).await
    }

    /// Handles `Bind`, which makes a portal from a prepared statement and the values of its parameters.
    async fn bind(&mut self, request: Bind) -> Result<()> {
        let prepared = self.find_statement(request.statement_name)?;
        let (n_values, n_parameters) = (request.parameters.len(), prepared.parameter_types.len());
        if n_values != n_parameters {
            return Err(sql_error(
                SqlState::PROTOCOL_VIOLATION,
                format!("the statement takes {n_parameters} parameters, but it got {n_values}"),
            ));
        }
        let values =
            prepared.parameter_types.iter().zip(&request.parameters).enumerate().map(|(index, (pg_type, raw))| {
                parameters::decode(pg_type, raw.as_deref(), is_binary(&request.parameter_format_codes, index))
            });
        let values = values.collect::<Result<_>>()?;
        let portal = self.make_portal(&prepared, values, &request.result_column_format_codes).await?;
        self.portals.insert(request.portal_name.unwrap_or_default(), portal);
        self.reply(Reply::BindComplete(BindComplete::new())).await
    }

    /// Handles `Describe`, which asks for the columns of a portal, or for the parameters and columns of a statement.
    async fn describe(&mut self, request: Describe) -> Result<()> {
        if request.target_type == TARGET_TYPE_BYTE_PORTAL {
            let name = request.name.unwrap_or_default();
            let description = row_description(self.portals.get(&name).ok_or_else(|| no_portal(&name))?);
            return self.reply(description).await;
        }
        let prepared = self.find_statement(request.name)?;
        let portal = self.make_portal(&prepared, Vec::new(), &[]).await?;
        let oids = prepared.parameter_types.iter().map(Type::oid).collect();
        self.reply(Reply::ParameterDescription(ParameterDescription::new(oids))).await?;
        self.reply(row_description(&portal)).await
    }

    /// Handles `Execute`, which runs a portal to its end or for a number of rows.
    async fn execute(&mut self, request: Execute) -> Result<()> {
        // The portal is out of the map while it runs, so an error or a cancel request drops it and stops its work.
        let name = request.name.unwrap_or_default();
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        let max_rows = u64::try_from(request.max_rows).ok().filter(|&rows| rows > 0);
        self.run_portal(&mut portal, max_rows).await?;
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Handles `Close`, which removes a portal or a prepared statement.
    async fn close(&mut self, request: Close) -> Result<()> {
        let name = request.name.unwrap_or_default();
        if request.target_type == TARGET_TYPE_BYTE_PORTAL {
            self.portals.remove(&name);
        } else {
            self.statements.remove(&name);
        }
        self.reply(Reply::CloseComplete(CloseComplete::new())).await
    }

    fn find_statement(&self, name: Option<String>) -> Result<Prepared> {
        let name = name.unwrap_or_default();
        let prepared = self.statements.get(&name).cloned();
        prepared.ok_or_else(|| {
            sql_error(SqlState::INVALID_SQL_STATEMENT_NAME, format!("there is no prepared statement '{name}'"))
        })
    }

    async fn make_portal(&self, prepared: &Prepared, values: Vec<ScalarValue>, formats: &[i16]) -> Result<Portal> {
        let Some(parsed) = prepared.parsed.clone() else { return Portal::new(Stage::Empty, formats) };
        match Command::from_statement(&parsed.statement) {
            // DataFusion keeps the statements that SQL's `PREPARE` makes, so it must deallocate them.
            Some(Command::Deallocate(name))
                if !self.statements.contains_key(&name) && !name.eq_ignore_ascii_case("all") => {}
            Some(command) => return Portal::new(Stage::Command(command), formats),
            None => {}
        }
        let types: Vec<_> = prepared.parameter_types.iter().cloned().map(Some).collect();
        let planned =
            Task::spawn(&self.session, async move |session| session.plan(&parsed, &types, values).await).join().await?;
        Portal::new(Stage::Planned(Box::new(planned)), formats)
    }

    /// Sends a portal's rows and then its command tag. After `max_rows` rows it suspends the portal instead.
    async fn run_portal(&mut self, portal: &mut Portal, max_rows: Option<u64>) -> Result<()> {
        let returns_rows = portal.columns.is_some();
        let columns = portal.columns.clone().unwrap_or_default();
        let mut running = match std::mem::replace(&mut portal.stage, Stage::Empty) {
            Stage::Empty => return self.reply(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await,
            Stage::Command(command) => {
                let tag = self.run_command(command, columns).await?;
                return self.complete(portal, tag, None).await;
            }
            Stage::Done(tag) => return self.complete(portal, tag, returns_rows.then_some(0)).await,
            Stage::Planned(planned) => RunningStatement::start(*planned, columns, &self.session),
            Stage::Running(running) => running,
        };
        let mut n_sent = 0;
        while let Some(row) = running.next_row().await {
            self.reply(Reply::DataRow(row)).await?;
            n_sent += 1;
            if Some(n_sent) == max_rows {
                self.send_notes(&running).await?;
                portal.stage = Stage::Running(running);
                return self.reply(Reply::PortalSuspended(PortalSuspended::new())).await;
            }
        }
        let outcome = running.task.join().await;
        // A warning about a file may explain an error, so notes are sent after a failure too.
        self.send_notes(&running).await?;
        let n_changed = outcome?;
        if let Some(transaction) = &mut self.transaction {
            transaction.has_changes |= !["SELECT", "SET"].contains(&running.tag);
        }
        self.complete(portal, running.tag, n_changed.or(returns_rows.then_some(n_sent))).await
    }

    async fn send_notes(&mut self, running: &RunningStatement) -> Result<()> {
        for note in running.monitor.take_notes() {
            let text = note.text.trim_start_matches("Note: ");
            self.reply(if note.is_warning { errors::warning(text) } else { errors::notice(text) }).await?;
        }
        Ok(())
    }

    async fn complete(&mut self, portal: &mut Portal, tag: &'static str, n_rows: Option<u64>) -> Result<()> {
        portal.stage = Stage::Done(tag);
        let tag = n_rows.map_or(tag.into(), |n_rows| format!("{tag} {n_rows}"));
        self.reply(Reply::CommandComplete(CommandComplete::new(tag))).await
    }

    /// Runs a command, and returns its command tag.
    async fn run_command(&mut self, command: Command, columns: Arc<Vec<FieldInfo>>) -> Result<&'static str> {
        Ok(match command {
            Command::Begin => {
                self.transaction.get_or_insert_default();
                "BEGIN"
            }
            Command::Commit => {
                self.transaction = None;
                "COMMIT"
            }
            Command::Rollback { to_savepoint } => {
                if self.transaction.as_ref().is_some_and(|transaction| transaction.has_changes) {
                    self.reply(errors::warning("nothing was rolled back: each statement takes effect as it ends"))
                        .await?;
                }
                if !to_savepoint {
                    self.transaction = None;
                }
                "ROLLBACK"
            }
            Command::Set(name, value) => {
                self.session.settings.set(&name, value.as_deref(), &self.session.ctx)?;
                "SET"
            }
            Command::Show(name) => {
                let value = self.session.settings.get(&name)?;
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
            Command::Discard => {
                self.session = Arc::new(ClientSession::start(self.session.shared.clone(), &self.startup_parameters)?);
                "DISCARD ALL"
            }
            Command::Attach => {
                return Err(sql_error(
                    SqlState::INSUFFICIENT_PRIVILEGE,
                    "only the server's set-up file may attach or detach a database",
                ));
            }
            Command::Ignored(tag) => tag,
        })
    }
}

fn row_description(portal: &Portal) -> Reply {
    match &portal.columns {
        Some(columns) => Reply::RowDescription(RowDescription::new(columns.iter().map(Into::into).collect())),
        None => Reply::NoData(NoData::new()),
    }
}

fn no_portal(name: &str) -> DataFusionError {
    sql_error(SqlState::INVALID_CURSOR_NAME, format!("there is no portal '{name}'"))
}

fn timed_out() -> DataFusionError {
    sql_error(SqlState::QUERY_CANCELED, "canceling statement due to statement timeout")
}
