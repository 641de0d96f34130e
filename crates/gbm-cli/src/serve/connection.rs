//! The simple and the extended protocol, for one client.
//!
//! pgwire reads and writes the messages. Its handlers are not used, as they gather all of a result before they send any,
//! and hear neither a cancel nor a closed socket once a query has begun.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::error::{DataFusionError, Result};
use futures::stream::SplitSink;
use futures::{SinkExt, StreamExt};
use pgwire::api::results::{DataRowEncoder, FieldInfo};
use pgwire::api::{ClientInfo, ConnectionHandle, Type};
use pgwire::messages::data::{NoData, ParameterDescription, RowDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_PORTAL,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::commands::Command;
use super::login::Socket;
use super::portal::{Portal, Running, Stage, Task, is_binary};
use super::session::Session;
use super::syntax::Parsed;
use super::{MOST_CLIENTS, Server, errors, parameters};
use crate::failure::coded;
use crate::notes;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Requests are read this far ahead, so that a closed socket is noticed while one of them runs.
const READ_AHEAD: usize = 64;

pub async fn serve(socket: TcpStream, server: Arc<Server>) -> Option<()> {
    let mut socket = tokio::time::timeout(LOGIN_TIMEOUT, server.door.admit(socket)).await.ok()??;
    let Ok(_place) = server.places.try_acquire() else {
        return socket
            .send(errors::fatal("53300", &format!("the server already has {MOST_CLIENTS} clients")))
            .await
            .ok();
    };
    let (login, cancels) =
        (socket.metadata().clone(), Arc::clone(&*socket.session_extensions().get::<Arc<ConnectionHandle>>()?));
    let session = match Session::new(server.clone(), &login) {
        Ok(session) => Arc::new(session),
        Err(error) => return socket.send(errors::fatal("22023", &crate::failure::describe(&error).0)).await.ok(),
    };
    let ((replies, mut requests), (sender, mut inbox)) = (socket.split(), mpsc::channel(READ_AHEAD));
    let read = async {
        while let Some(Ok(request)) = requests.next().await
            && !matches!(request, Request::Terminate(_))
            && sender.send(request).await.is_ok()
        {}
    };
    let (statements, portals) = Default::default();
    let mut connection =
        Connection { replies, session, login, statements, portals, transaction: None, is_skipping: false };
    let answer = async {
        while let Some(request) = inbox.recv().await
            && connection.answer(request, &cancels).await.is_ok()
        {}
    };
    tokio::select! {
        () = read => None,
        () = answer => None,
    }
}

struct Connection {
    replies: SplitSink<Socket, Reply>,
    session: Arc<Session>,
    login: HashMap<String, String>,
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
    /// Between `BEGIN` and its end, whether anything has been changed.
    transaction: Option<bool>,
    /// After an error, the extended protocol passes over all requests until a `Sync`.
    is_skipping: bool,
}

#[derive(Clone)]
struct Prepared {
    parsed: Option<Arc<Parsed>>,
    types: Vec<Type>,
}

impl Connection {
    /// It fails only if the client cannot be reached.
    async fn answer(&mut self, request: Request, cancels: &ConnectionHandle) -> Result<()> {
        let ends_turn = matches!(request, Request::Query(_) | Request::Sync(_));
        if self.is_skipping && !matches!(request, Request::Sync(_)) {
            return Ok(());
        }
        let (cancelled, timeout) = (cancels.start_query().await, self.session.settings.timeout());
        let outcome = tokio::select! {
            outcome = self.handle(request) => outcome,
            Ok(()) = cancelled => Err(coded("57014", "canceling statement due to user request")),
            () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => Err(timed_out()),
        };
        self.is_skipping = outcome.is_err() && !ends_turn;
        if let Err(error) = outcome {
            self.replies.send(errors::error(&error)).await?;
        }
        if ends_turn {
            self.portals.retain(|_, _| self.transaction.is_some());
            let status = self.transaction.map_or(TransactionStatus::Idle, |_| TransactionStatus::Transaction);
            self.replies.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await?;
        }
        Ok(())
    }

    async fn reply(&mut self, reply: Reply) -> Result<()> {
        Ok(self.replies.feed(reply).await?)
    }

    async fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => self.query(query.query).await,
            Request::Parse(parse) => self.parse(parse).await,
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(own) if own.target_type == TARGET_TYPE_BYTE_PORTAL => {
                let name = own.name.unwrap_or_default();
                self.reply(description(self.portals.get(&name).ok_or_else(|| no_portal(&name))?.columns.as_deref()))
                    .await
            }
            Request::Describe(own) => {
                let prepared = self.prepared(own.name)?;
                let portal = self.portal(&prepared, Vec::new(), &[]).await?;
                self.reply(Reply::ParameterDescription(ParameterDescription::new(
                    prepared.types.iter().map(Type::oid).collect(),
                )))
                .await?;
                self.reply(description(portal.columns.as_deref())).await
            }
            Request::Execute(own) => {
                // If this is cancelled or fails, the portal is dropped and its work stops.
                let name = own.name.unwrap_or_default();
                let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
                self.execute(&mut portal, u64::try_from(own.max_rows).ok().filter(|&rows| rows > 0)).await?;
                self.portals.insert(name, portal);
                Ok(())
            }
            Request::Close(own) => {
                match own.target_type {
                    TARGET_TYPE_BYTE_PORTAL => _ = self.portals.remove(&own.name.unwrap_or_default()),
                    _ => _ = self.statements.remove(&own.name.unwrap_or_default()),
                }
                self.reply(Reply::CloseComplete(CloseComplete::new())).await
            }
            Request::Flush(_) => Ok(self.replies.flush().await?),
            Request::Sync(_) => Ok(()),
            _ => Err(coded("08P01", "that message has no use here")),
        }
    }

    async fn statements_of(&self, sql: String) -> Result<Vec<Parsed>> {
        Task::spawn(&self.session, async move |session| session.parse(&sql)).join().await
    }

    async fn query(&mut self, sql: String) -> Result<()> {
        let all = self.statements_of(sql).await?;
        if all.is_empty() {
            return self.reply(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await;
        }
        for parsed in all {
            // An earlier statement of the same text may have set it.
            let timeout = self.session.settings.timeout().unwrap_or(Duration::MAX);
            let work = async {
                let mut portal = self
                    .portal(&Prepared { parsed: Some(Arc::new(parsed)), types: Vec::new() }, Vec::new(), &[])
                    .await?;
                if portal.columns.is_some() {
                    self.reply(description(portal.columns.as_deref())).await?;
                }
                self.execute(&mut portal, None).await
            };
            tokio::time::timeout(timeout, work).await.map_err(|_| timed_out())??;
        }
        Ok(())
    }

    async fn parse(&mut self, parse: Parse) -> Result<()> {
        let mut all = self.statements_of(parse.query).await?;
        if all.len() > 1 {
            return Err(coded("42601", "cannot insert multiple commands into a prepared statement"));
        }
        let mut given: Vec<_> =
            parse.type_oids.iter().map(|&oid| Type::from_oid(oid).filter(|own| own != &Type::UNKNOWN)).collect();
        let prepare = async move |session: Arc<Session>| {
            let Some(mut parsed) = all.pop() else { return Ok(Prepared { parsed: None, types: Vec::new() }) };
            parameters::declare(&mut parsed.statement, &mut given);
            Ok(Prepared { types: session.parameter_types(&parsed, &given).await, parsed: Some(Arc::new(parsed)) })
        };
        self.statements.insert(parse.name.unwrap_or_default(), Task::spawn(&self.session, prepare).join().await?);
        self.reply(Reply::ParseComplete(ParseComplete::new())).await
    }

    fn prepared(&self, name: Option<String>) -> Result<Prepared> {
        let name = name.unwrap_or_default();
        self.statements
            .get(&name)
            .cloned()
            .ok_or_else(|| coded("26000", format!("there is no prepared statement '{name}'")))
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.prepared(bind.statement_name)?;
        let (given, wanted) = (bind.parameters.len(), prepared.types.len());
        if given != wanted {
            return Err(coded("08P01", format!("the statement takes {wanted} parameters, but it got {given}")));
        }
        let values = prepared.types.iter().zip(&bind.parameters).enumerate().map(|(place, (kind, raw))| {
            parameters::value(kind, raw.as_deref(), is_binary(&bind.parameter_format_codes, place))
        });
        let portal = self.portal(&prepared, values.collect::<Result<_>>()?, &bind.result_column_format_codes).await?;
        self.portals.insert(bind.portal_name.unwrap_or_default(), portal);
        self.reply(Reply::BindComplete(BindComplete::new())).await
    }

    async fn portal(
        &self,
        prepared: &Prepared,
        values: Vec<datafusion::common::ScalarValue>,
        formats: &[i16],
    ) -> Result<Portal> {
        let Some(parsed) = prepared.parsed.clone() else { return Portal::new(Stage::Empty, formats) };
        // DataFusion keeps the statements that `PREPARE` has made.
        let is_ours = |own: &Command| !matches!(own, Command::Deallocate(name) if !self.statements.contains_key(name) && !name.eq_ignore_ascii_case("all"));
        if let Some(command) = Command::of(&parsed.statement).filter(is_ours) {
            return Portal::new(Stage::Command(command), formats);
        }
        let types: Vec<_> = prepared.types.iter().cloned().map(Some).collect();
        let planned =
            Task::spawn(&self.session, async move |session| session.plan(&parsed, &types, values).await).join().await?;
        Portal::new(Stage::Planned(Box::new(planned)), formats)
    }

    async fn execute(&mut self, portal: &mut Portal, most_rows: Option<u64>) -> Result<()> {
        let columns = portal.columns.clone().unwrap_or_default();
        let mut running = match std::mem::replace(&mut portal.stage, Stage::Empty) {
            Stage::Empty => return self.reply(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await,
            Stage::Command(command) => {
                let tag = self.command(command, columns).await?;
                return self.complete(portal, tag, None).await;
            }
            Stage::Done(tag) => return self.complete(portal, tag, portal.columns.as_ref().map(|_| 0)).await,
            Stage::Planned(planned) => Running::start(*planned, columns, &self.session),
            Stage::Running(running) => running,
        };
        let mut sent = 0;
        while let Some(row) = running.next_row().await {
            self.reply(Reply::DataRow(row)).await?;
            sent += 1;
            if Some(sent) == most_rows {
                self.send_notes(&running).await?;
                portal.stage = Stage::Running(running);
                return self.reply(Reply::PortalSuspended(PortalSuspended::new())).await;
            }
        }
        let changed = running.task.join().await;
        // A warning about a file may explain an error, so it is sent either way.
        self.send_notes(&running).await?;
        let changed = changed?;
        self.transaction = self.transaction.map(|has_changed| has_changed || !["SELECT", "SET"].contains(&running.tag));
        self.complete(portal, running.tag, changed.or(portal.columns.as_ref().map(|_| sent))).await
    }

    async fn send_notes(&mut self, running: &Running) -> Result<()> {
        for note in notes::take(&running.watch.messages) {
            self.reply(errors::notice(note.is_warning, note.text.trim_start_matches("Note: "))).await?;
        }
        Ok(())
    }

    async fn complete(&mut self, portal: &mut Portal, tag: &'static str, rows: Option<u64>) -> Result<()> {
        portal.stage = Stage::Done(tag);
        self.reply(Reply::CommandComplete(CommandComplete::new(
            rows.map_or(tag.into(), |rows| format!("{tag} {rows}")),
        )))
        .await
    }

    /// Gives its tag.
    async fn command(&mut self, command: Command, columns: Arc<Vec<FieldInfo>>) -> Result<&'static str> {
        Ok(match command {
            Command::Begin => {
                self.transaction.get_or_insert(false);
                "BEGIN"
            }
            Command::Commit => {
                self.transaction = None;
                "COMMIT"
            }
            Command::Rollback { to_savepoint } => {
                if self.transaction == Some(true) {
                    self.reply(errors::notice(true, "nothing was rolled back: each statement takes effect as it ends"))
                        .await?;
                }
                self.transaction = self.transaction.filter(|_| to_savepoint);
                "ROLLBACK"
            }
            Command::Set(name, value) => {
                self.session.settings.set(&name, value.as_deref(), &self.session.ctx).map(|()| "SET")?
            }
            Command::Show(name) => {
                let mut encoder = DataRowEncoder::new(columns);
                encoder
                    .encode_field(&self.session.settings.get(&name)?)
                    .map_err(|error| DataFusionError::External(error.into()))?;
                self.reply(Reply::DataRow(encoder.take_row())).await.map(|()| "SHOW")?
            }
            Command::Deallocate(name) => {
                self.statements.retain(|own, _| own.is_empty() || (own != &name && !name.eq_ignore_ascii_case("all")));
                "DEALLOCATE"
            }
            Command::Discard => {
                self.session = Arc::new(Session::new(self.session.server.clone(), &self.login)?);
                "DISCARD ALL"
            }
            Command::Attach => {
                return Err(coded("42501", "only the server's set-up file may attach or detach a database"));
            }
            Command::Ignored(tag) => tag,
        })
    }
}

fn description(columns: Option<&Vec<FieldInfo>>) -> Reply {
    let rows =
        |columns: &Vec<FieldInfo>| Reply::RowDescription(RowDescription::new(columns.iter().map(Into::into).collect()));
    columns.map_or(Reply::NoData(NoData::new()), rows)
}

fn no_portal(name: &str) -> DataFusionError {
    coded("34000", format!("there is no portal '{name}'"))
}

fn timed_out() -> DataFusionError {
    coded("57014", "canceling statement due to statement timeout")
}
