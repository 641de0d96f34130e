//! Admits a client, and reads its requests while its connection answers them.

use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use gbm_postgres_types::SqlState;
use gbm_session::describe_error;
use pgwire::api::{ClientInfo, ConnectionHandle};
use pgwire::messages::PgWireFrontendMessage as Request;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

use super::connection::Connection;
use super::errors;
use super::login::Authenticator;
use crate::client::session::ClientSession;
use crate::client::shared::Shared;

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
    let (sender, queue) = mpsc::channel(READ_AHEAD);
    let mut connection = Connection::new(replies, queue, session, startup_parameters);
    let read_requests = async {
        while let Some(Ok(request)) = requests.next().await {
            if matches!(request, Request::Terminate(_)) || sender.send(request).await.is_err() {
                break;
            }
        }
    };
    // When the client leaves, `read_requests` ends. That drops the request that is running, which stops its work.
    tokio::select! {
        () = read_requests => {}
        _ = connection.answer_requests(&cancel_handle) => {}
    }
}
