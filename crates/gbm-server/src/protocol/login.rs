//! Logs a client in on a new socket, with TLS and SCRAM. It also handles cancel requests, which arrive on new sockets.

use std::error::Error;
use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use futures::{SinkExt, StreamExt};
use gbm_postgres_types::SqlState;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler};
use pgwire::api::{ClientInfo, ConnectionManager, PgWireConnectionState};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_util::codec::Framed;
use uuid::Uuid;

use super::errors::fatal;
use crate::settings::SERVER_VERSION;

/// The size limit for a message from a client that has not logged in.
const MAX_LOGIN_MESSAGE_BYTES: usize = 64 << 10;

pub type Socket = Framed<MaybeTls, PgWireMessageServerCodec<()>>;

/// The PEM files for TLS.
pub struct TlsFiles {
    /// The server's certificate and its chain.
    pub certificate: PathBuf,
    /// The certificate's private key.
    pub key: PathBuf,
}

struct Tls {
    acceptor: TlsAcceptor,
    certificate_pem: Vec<u8>,
}

pub struct Authenticator {
    password: Arc<SaltedPassword>,
    tls: Option<Tls>,
    /// The connections that are logged in, which a cancel request names by process id and secret key.
    connections: Arc<ConnectionManager>,
}

/// The password, which is the same for every user name.
struct SaltedPassword(Password);

impl std::fmt::Debug for SaltedPassword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SaltedPassword")
    }
}

#[async_trait]
impl AuthSource for SaltedPassword {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}

impl Authenticator {
    /// Reads `GBM_PASSWORD` and the TLS files. If the variable is not set, it also returns a random password.
    pub fn load(tls_files: Option<&TlsFiles>) -> Result<(Self, Option<String>)> {
        let (password, is_generated) = match std::env::var("GBM_PASSWORD") {
            Err(std::env::VarError::NotPresent) => (Uuid::new_v4().simple().to_string(), true),
            Ok(password) if !password.is_empty() => (password, false),
            _ => return exec_err!("GBM_PASSWORD is empty or is not UTF-8. Set a password, or unset it to get one"),
        };
        let salt = Uuid::new_v4().into_bytes();
        let salted = Password::new(Some(salt.into()), gen_salted_password(&password, &salt, SCRAM_ITERATIONS));
        let load = |files: &TlsFiles| {
            let (certificate, key) = (files.certificate.display(), files.key.display());
            load_tls(files).map_err(|error| {
                exec_datafusion_err!("cannot use the certificate {certificate} with the key {key}: {error}")
            })
        };
        let tls = tls_files.map(load).transpose()?;
        let authenticator = Self { password: Arc::new(SaltedPassword(salted)), tls, connections: Arc::default() };
        Ok((authenticator, is_generated.then_some(password)))
    }

    /// Returns the socket once the client has logged in, or `None` if it was refused, left, or sent a cancel request.
    ///
    /// Any error ends the connection. pgwire's own loop would go on to accept queries after an error that it does not
    /// consider fatal.
    pub async fn log_in(&self, socket: TcpStream) -> Option<Socket> {
        let acceptor = self.tls.as_ref().map(|tls| tls.acceptor.clone());
        let mut socket: Socket = negotiate_tls(socket, acceptor).await.ok()??;
        let mut scram = ScramAuth::new(self.password.clone());
        if let Some(tls) = &self.tls {
            // This offers channel binding. It fails, harmlessly, if the certificate's signature algorithm has none.
            _ = scram.configure_certificate(&tls.certificate_pem);
        }
        let mut parameters = DefaultServerParameterProvider::default();
        parameters.server_version = SERVER_VERSION.into();
        parameters.time_zone = "UTC".into();
        let handler = SASLAuthStartupHandler::new(Arc::new(parameters))
            .with_scram(scram)
            .with_connection_manager(self.connections.clone());
        while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
            let next = poll_fn(|context| match socket.poll_next_unpin(context) {
                Poll::Pending if socket.read_buffer().len() > MAX_LOGIN_MESSAGE_BYTES => Poll::Ready(None),
                other => other,
            });
            let refusal = match next.await?.ok()? {
                Request::CancelRequest(request) => {
                    self.connections.cancel(request.pid, &request.secret_key).await;
                    return None;
                }
                _ if self.tls.is_some() && !socket.is_secure() => {
                    fatal(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "this server requires TLS")
                }
                request @ (Request::Startup(_) | Request::PasswordMessageFamily(_)) => {
                    match handler.on_startup(&mut socket, request).await {
                        Ok(()) => continue,
                        Err(PgWireError::InvalidPassword(_)) => {
                            fatal(SqlState::INVALID_PASSWORD, "password authentication failed")
                        }
                        Err(error) => fatal(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, &error.to_string()),
                    }
                }
                _ => fatal(SqlState::PROTOCOL_VIOLATION, "log in first"),
            };
            _ = socket.send(refusal).await;
            return None;
        }
        Some(socket)
    }
}

fn load_tls(files: &TlsFiles) -> Result<Tls, Box<dyn Error>> {
    let certificate_pem = std::fs::read(&files.certificate)?;
    let chain = CertificateDer::pem_slice_iter(&certificate_pem).collect::<Result<Vec<_>, _>>()?;
    let builder = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = builder.with_single_cert(chain, PrivateKeyDer::from_pem_file(&files.key)?)?;
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(Tls { acceptor: Arc::new(config).into(), certificate_pem })
}
