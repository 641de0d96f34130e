//! Decides whether a connection to Postgres is encrypted, and whether the server's certificate is verified.

use std::env::home_dir;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.
pub struct TlsSettings {
    pub mode: Option<String>,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

pub struct Security {
    pub mode: SslMode,
    pub connector: MakeRustlsConnect,
    verifies: bool,
}

impl Security {
    /// Chooses the mode, and reads the certificates that it needs. Without `sslmode`, a remote server is verified.
    pub fn load(settings: &TlsSettings, config: &Config) -> Result<Self> {
        let default_roots = || home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|path| path.exists());
        let roots = settings.roots.as_ref().map(PathBuf::from).or_else(default_roots);
        let has_only_sockets =
            config.get_hostaddrs().is_empty() && !config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
        let (mode, verifies) = match settings.mode.as_deref() {
            _ if has_only_sockets => (SslMode::Disable, false),
            Some("disable") => (SslMode::Disable, false),
            None if is_local(config) && settings.roots.is_none() => (SslMode::Prefer, false),
            Some("prefer" | "allow") => (SslMode::Prefer, false),
            Some("require") => (SslMode::Require, roots.is_some()),
            None | Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => return plan_err!("sslmode must be disable, prefer, require or verify-full"),
        };
        let trusted = verifies.then(|| trusted_roots(roots)).transpose()?;
        Ok(Self { mode, connector: MakeRustlsConnect::new(client_config(trusted, settings)?), verifies })
    }

    /// Returns the advice to append to the message of a failed handshake.
    pub fn advice(&self) -> &'static str {
        if !self.verifies {
            return "";
        }
        ". The server must prove who it is by a certificate for its host name. Add ?sslrootcert=FILE to the URL to \
         trust that certificate's issuer. On a network that you trust, ?sslmode=prefer connects without the check"
    }
}

/// Returns whether every host is this machine, in which case nobody can intercept the connection.
fn is_local(config: &Config) -> bool {
    let is_localhost = |address: &IpAddr| *address == Ipv4Addr::LOCALHOST || *address == Ipv6Addr::LOCALHOST;
    let is_remote = |host: &Host| match host {
        Host::Tcp(name) => !name.eq_ignore_ascii_case("localhost") && !name.parse().is_ok_and(|ip| is_localhost(&ip)),
        #[cfg(unix)]
        Host::Unix(_) => false,
    };
    config.get_hostaddrs().iter().all(is_localhost) && !config.get_hosts().iter().any(is_remote)
}

/// Returns the root certificates in a file, or else those of the system.
fn trusted_roots(file: Option<PathBuf>) -> Result<RootCertStore> {
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(match file.filter(|path| path.as_os_str() != "system") {
        Some(path) => certificates(path, "sslrootcert")?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(trusted)
}

fn certificates(path: PathBuf, keyword: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.map_err(|error| plan_datafusion_err!("cannot read {keyword}: {error}"))
}

/// Builds the TLS configuration. If `trusted` is `None`, any server certificate is accepted.
fn client_config(trusted: Option<RootCertStore>, settings: &TlsSettings) -> Result<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| plan_datafusion_err!("{error}"))?;
    let builder = match trusted {
        Some(trusted) => builder.with_root_certificates(trusted),
        None => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    match (&settings.certificate, &settings.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key);
            let key = key.map_err(|error| plan_datafusion_err!("cannot read sslkey: {error}"))?;
            let config = builder.with_client_auth_cert(certificates(certificate.into(), "sslcert")?, key);
            config.map_err(|error| plan_datafusion_err!("cannot use sslcert with sslkey: {error}"))
        }
        _ => plan_err!("a client's certificate needs both sslcert and sslkey"),
    }
}

/// Accepts any certificate, for the modes that encrypt but do not verify the server: `prefer` and `require`.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
