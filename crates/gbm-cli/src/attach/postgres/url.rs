//! Reads the URL of a Postgres database as libpq does: with the `PG` variables for what it leaves out, and `sslmode`.

use std::env::var;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// No error repeats any of the URL, since a misplaced character can put the password in any part of it.
pub fn parse(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty()).collect();
    let mut take = |key: &str| {
        let given = pairs
            .extract_if(.., |pair| pair.split('=').next() == Some(key))
            .last()
            .and_then(|pair| pair.split_once('='));
        given.map(|pair| percent_decode_str(pair.1).decode_utf8_lossy().into_owned()).or(var(format!(
            "PG{}",
            key.to_uppercase()
        ))
        .ok())
    };
    let (mode, roots) = (take("sslmode"), take("sslrootcert"));
    let is_clear = place.matches('@').count() <= 1
        && !place.split("://").skip(1).any(|rest| rest.split_once('/').is_some_and(|own| own.1.contains('@')));
    let config = format!("{place}?{}", pairs.join("&")).parse::<Config>().ok().filter(|_| is_clear);
    let mut config = config.ok_or_else(|| {
        plan_datafusion_err!(
            "the URL cannot be read. Write postgres://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD"
        )
    })?;
    if config.get_hosts().is_empty() {
        config.host(var("PGHOST").unwrap_or("localhost".into()));
    }
    if let (true, Some(port)) = (config.get_ports().is_empty(), var("PGPORT").ok().and_then(|port| port.parse().ok())) {
        config.port(port);
    }
    if let (None, Ok(user)) = (config.get_user(), var("PGUSER")) {
        config.user(user);
    }
    if let (None, Ok(password)) = (config.get_password(), var("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Ok(database)) = (config.get_dbname(), var("PGDATABASE")) {
        config.dbname(database);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    let (mode, verifies) = match mode.as_deref() {
        Some("disable") => (SslMode::Disable, false),
        None | Some("prefer" | "allow") => (SslMode::Prefer, false),
        Some("require") => (SslMode::Require, roots.is_some()),
        Some("verify-ca" | "verify-full") => (SslMode::Require, true),
        Some(_) => return plan_err!("sslmode must be disable, prefer, require or verify-full"),
    };
    config.ssl_mode(mode);
    Ok((config, MakeRustlsConnect::new(tls(verifies, roots)?)))
}

fn tls(verifies: bool, roots: Option<String>) -> Result<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| plan_datafusion_err!("{error}"))?;
    if !verifies {
        return Ok(builder.dangerous().with_custom_certificate_verifier(unchecked).with_no_client_auth());
    }
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(match roots.filter(|path| path != "system") {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| plan_datafusion_err!("cannot read sslrootcert: {error}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(builder.with_root_certificates(trusted).with_no_client_auth())
}

/// `prefer` and `require` encrypt, but do not ask who the server is.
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
