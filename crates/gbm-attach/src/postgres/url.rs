//! Parses a Postgres URL as libpq does. The `PG*` environment variables supply the settings that the URL omits.
//!
//! tokio-postgres' parser is not used, because it fills in port 5432, after which `PGPORT` could not apply.
//! No error quotes any part of the URL, because one misplaced character can put the password in any part.

use std::collections::BTreeMap;
use std::time::Duration;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::tls::TlsSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The libpq keywords that an environment variable can set, each with its variable.
const VARIABLES: [(&str, &str); 17] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// The server settings that an environment variable can set, each with its variable.
const SERVER_VARIABLES: [(&str, &str); 2] = [("DateStyle", "PGDATESTYLE"), ("TimeZone", "PGTZ")];

/// The unsupported variables, each with its harmless values. Any other value is an error, because ignoring it could
/// connect to the wrong database, or connect less securely than the user asked.
const REFUSED_VARIABLES: [(&str, &[&str]); 8] = [
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGREQUIRESSL", &["0"]),
    ("PGSERVICE", &[]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

pub struct Settings {
    pub config: Config,
    pub tls: TlsSettings,
}

/// Returns the settings for `address`, which is the text after `postgres://`.
pub fn parse_settings(address: &str) -> Result<Settings> {
    let unreadable = || {
        plan_datafusion_err!(
            "the URL cannot be read. Write postgres://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD"
        )
    };
    let mut keywords = parse_keywords(address).ok_or_else(unreadable)?;
    add_variables(&mut keywords)?;
    let tls = TlsSettings {
        mode: keywords.remove("sslmode"),
        roots: keywords.remove("sslrootcert"),
        certificate: keywords.remove("sslcert"),
        key: keywords.remove("sslkey"),
    };
    let default_host = keywords.get("hostaddr").cloned().unwrap_or("localhost".into());
    keywords.entry("host".into()).or_insert(default_host);
    let pairs: String = keywords.iter().map(|(keyword, value)| format_pair(keyword, value)).collect();
    let mut config: Config = pairs.parse().map_err(|_| unreadable())?;
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    Ok(Settings { config, tls })
}

/// Formats a setting as `keyword='value'`, which [`Config`] parses. A list of hosts becomes one pair for each host.
fn format_pair(keyword: &str, value: &str) -> String {
    let format_pair = |value: &str| format!("{keyword}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
    if keyword == "host" { value.split(',').map(format_pair).collect() } else { format_pair(value) }
}

/// Returns the settings in a URL by their libpq keywords, or `None` if the URL is malformed.
fn parse_keywords(address: &str) -> Option<BTreeMap<String, String>> {
    let (location, query) = address.split_once('?').unwrap_or((address, ""));
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let (login, servers) = authority.split_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if servers.contains('@') || database.contains('@') {
        return None;
    }
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut settings =
        vec![("user", user), ("password", password), ("dbname", database), ("host", &hosts), ("port", &ports)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        settings.push(pair.split_once('=').filter(|(keyword, _)| is_keyword(keyword))?);
    }
    settings.retain(|(_, value)| !value.trim_matches(',').is_empty());
    let decoded = |(keyword, value): (&str, &str)| {
        Some((keyword.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into_owned()))
    };
    settings.into_iter().map(decoded).collect()
}

fn is_keyword(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// Splits `host`, `host:5432` or `[::1]:5432`. The port may be empty.
fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Adds the settings in the environment variables, unless the URL has given them.
fn add_variables(keywords: &mut BTreeMap<String, String>) -> Result<()> {
    for (name, harmless) in REFUSED_VARIABLES {
        if variable(name).is_some_and(|value| !harmless.contains(&value.as_str())) {
            return plan_err!("ATTACH does not support {name}. Unset it, and put the connection's settings in the URL");
        }
    }
    for (keyword, name) in VARIABLES {
        let Some(value) = variable(name).filter(|_| !keywords.contains_key(keyword)) else { continue };
        if !keyword.starts_with("ssl") && format_pair(keyword, &value).parse::<Config>().is_err() {
            return plan_err!("{name} is not a valid {keyword}. Correct it or unset it");
        }
        keywords.insert(keyword.into(), value);
    }
    for (setting, name) in SERVER_VARIABLES {
        if let Some(value) = variable(name) {
            let escaped = value.replace('\\', r"\\").replace(' ', r"\ ");
            *keywords.entry("options".into()).or_default() += &format!(" -c {setting}={escaped}");
        }
    }
    Ok(())
}
