//! From a new socket to a client that has shown the password: TLS, SCRAM, and requests to cancel.

use std::error::Error;
use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use futures::{SinkExt, StreamExt};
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
use super::settings::SERVER_VERSION;

/// The most that a client may send at once before it has logged in.
const MOST_BYTES: usize = 64 << 10;

pub type Socket = Framed<MaybeTls, PgWireMessageServerCodec<()>>;

pub struct Door {
    password: Arc<Salted>,
    /// With the certificate as PEM.
    tls: Option<(TlsAcceptor, Vec<u8>)>,
    cancels: Arc<ConnectionManager>,
}

/// The same for every user.
struct Salted(Password);

impl std::fmt::Debug for Salted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Salted")
    }
}

#[async_trait]
impl AuthSource for Salted {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}

impl Door {
    /// Takes a certificate and its key. It also gives the password, if it has had to make one.
    pub fn new(tls: Option<(&Path, &Path)>) -> Result<(Self, Option<String>)> {
        let (password, is_made) = match std::env::var("GBM_PASSWORD") {
            Err(std::env::VarError::NotPresent) => (Uuid::new_v4().simple().to_string(), true),
            Ok(password) if !password.is_empty() => (password, false),
            _ => return exec_err!("GBM_PASSWORD is empty or is not UTF-8. Set a password, or unset it to get one"),
        };
        let salt = Uuid::new_v4().into_bytes();
        let salted = Password::new(Some(salt.into()), gen_salted_password(&password, &salt, SCRAM_ITERATIONS));
        let read = |(certificate, key): (&Path, &Path)| {
            acceptor(certificate, key).map_err(|error| {
                exec_datafusion_err!(
                    "cannot use the certificate {} with the key {}: {error}",
                    certificate.display(),
                    key.display()
                )
            })
        };
        let door =
            Self { password: Arc::new(Salted(salted)), tls: tls.map(read).transpose()?, cancels: Arc::default() };
        Ok((door, is_made.then_some(password)))
    }

    /// `None` if the client is refused, has left, or came only to cancel. Any error ends the connection: pgwire's own
    /// loop would go on to take queries after one that it does not count as fatal.
    pub async fn admit(&self, socket: TcpStream) -> Option<Socket> {
        let mut socket: Socket = negotiate_tls(socket, self.tls.as_ref().map(|tls| tls.0.clone())).await.ok()??;
        let (mut scram, mut parameters) =
            (ScramAuth::new(self.password.clone()), DefaultServerParameterProvider::default());
        // Channel binding is offered if the certificate's kind of signature has one.
        self.tls.iter().for_each(|tls| _ = scram.configure_certificate(&tls.1));
        (parameters.server_version, parameters.time_zone) = (SERVER_VERSION.into(), "UTC".into());
        let handler = SASLAuthStartupHandler::new(Arc::new(parameters))
            .with_scram(scram)
            .with_connection_manager(self.cancels.clone());
        while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
            let next = poll_fn(|context| match socket.poll_next_unpin(context) {
                Poll::Pending if socket.read_buffer().len() > MOST_BYTES => Poll::Ready(None),
                other => other,
            });
            let refusal = match next.await?.ok()? {
                Request::CancelRequest(request) => {
                    self.cancels.cancel(request.pid, &request.secret_key).await;
                    return None;
                }
                _ if self.tls.is_some() && !socket.is_secure() => fatal("28000", "this server requires TLS"),
                request @ (Request::Startup(_) | Request::PasswordMessageFamily(_)) => {
                    match handler.on_startup(&mut socket, request).await {
                        Ok(()) => continue,
                        Err(PgWireError::InvalidPassword(_)) => fatal("28P01", "password authentication failed"),
                        Err(error) => fatal("28000", &error.to_string()),
                    }
                }
                _ => fatal("08P01", "log in first"),
            };
            _ = socket.send(refusal).await;
            return None;
        }
        Some(socket)
    }
}

fn acceptor(certificate: &Path, key: &Path) -> Result<(TlsAcceptor, Vec<u8>), Box<dyn Error>> {
    let pem = std::fs::read(certificate)?;
    let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>()?;
    let builder = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = builder.with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((Arc::new(config).into(), pem))
}
