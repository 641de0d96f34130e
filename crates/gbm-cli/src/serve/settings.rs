//! A connection's settings: those of Postgres that clients send, and which of DataFusion's they may change.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::failure::coded;
use crate::sql::zones;

/// The version of Postgres whose catalog is imitated.
pub const SERVER_VERSION: &str = "16.6";

/// Each setting, its first value, and whether a client may change it. Only the first three have any effect.
const KNOWN: &[(&str, &str, bool)] = &[
    ("statement_timeout", "0", true),
    ("timezone", "UTC", true),
    ("search_path", "public", true),
    ("application_name", "", true),
    ("client_min_messages", "notice", true),
    ("extra_float_digits", "1", true),
    ("idle_in_transaction_session_timeout", "0", true),
    ("lock_timeout", "0", true),
    ("bytea_output", "hex", false),
    ("client_encoding", "UTF8", false),
    ("datestyle", "ISO", false),
    ("default_transaction_isolation", "read committed", false),
    ("default_transaction_read_only", "off", false),
    ("integer_datetimes", "on", false),
    ("intervalstyle", "postgres", false),
    ("lc_collate", "C", false),
    ("max_identifier_length", "63", false),
    ("max_index_keys", "32", false),
    ("server_encoding", "UTF8", false),
    ("server_version", SERVER_VERSION, false),
    ("server_version_num", "160006", false),
    ("session_authorization", "", false),
    ("standard_conforming_strings", "on", false),
    ("transaction_isolation", "read committed", false),
    ("transaction_read_only", "off", false),
];

/// Clones share their values.
#[derive(Clone)]
pub struct Settings(Arc<Mutex<BTreeMap<&'static str, String>>>);

fn find(name: &str) -> Result<&'static (&'static str, &'static str, bool)> {
    let known = KNOWN.iter().find(|own| own.0.eq_ignore_ascii_case(name));
    known.ok_or_else(|| coded("42704", format!("there is no setting {name}")))
}

impl Settings {
    /// From what a client sent as it logged in. Its zone may be one of Java's own, which is then left out.
    pub fn new(login: &HashMap<String, String>, ctx: &SessionContext) -> Result<Self> {
        let settings = Self(Arc::new(Mutex::new(KNOWN.iter().map(|own| (own.0, own.1.into())).collect())));
        settings.values().insert("session_authorization", login.get("user").cloned().unwrap_or_default());
        settings.set("timezone", None, ctx)?;
        login.iter().for_each(|(name, value)| _ = settings.set(name, Some(value), ctx));
        let options =
            login.get("options").into_iter().flat_map(|own| own.split_whitespace()).filter(|&word| word != "-c");
        for option in options {
            let (name, value) =
                option.trim_start_matches("--").trim_start_matches("-c").split_once('=').unwrap_or((option, ""));
            settings.set(name, Some(value), ctx)?;
        }
        Ok(settings)
    }

    fn values(&self) -> MutexGuard<'_, BTreeMap<&'static str, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, name: &str) -> Result<String> {
        Ok(self.values()[find(name)?.0].clone())
    }

    /// Each `name` with its present `setting`.
    pub fn table(&self) -> Result<RecordBatch> {
        let values = self.values();
        let columns = [StringArray::from_iter_values(values.keys()), StringArray::from_iter_values(values.values())];
        Ok(RecordBatch::try_from_iter(["name", "setting"].into_iter().zip(columns.map(|own| Arc::new(own) as _)))?)
    }

    pub fn timeout(&self) -> Option<Duration> {
        duration(&self.values()["statement_timeout"]).filter(|own| !own.is_zero())
    }

    /// `None` gives it its first value again.
    pub fn set(&self, name: &str, value: Option<&str>, ctx: &SessionContext) -> Result<()> {
        let &(name, first, may_change) = find(name)?;
        let (mut value, state) = (value.unwrap_or(first), ctx.state_ref());
        let invalid = coded("22023", format!("{name} cannot be '{value}'"));
        match name {
            // `ISO, MDY` will do for `ISO`, and `utf-8` for `UTF8`.
            _ if !may_change => {
                return value
                    .replace('-', "")
                    .to_lowercase()
                    .starts_with(&first.to_lowercase())
                    .then_some(())
                    .ok_or(invalid);
            }
            "statement_timeout" if duration(value).is_none() => return Err(invalid),
            "timezone" => zones::set(&mut state.write(), Some(value)).map_err(|_| invalid)?,
            "search_path" => {
                // Only one schema is searched.
                let mut schemas = value.split(',').map(|own| own.trim().trim_matches('"'));
                value = schemas.find(|own| !["$user", "pg_catalog", ""].contains(own)).unwrap_or(first);
                state.write().config_mut().options_mut().catalog.default_schema = value.into();
            }
            _ => {}
        }
        self.values().insert(name, value.into());
        Ok(())
    }
}

/// Milliseconds, or a number with one of Postgres' units.
fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("us", 1e-6), ("", 1e-3), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3_600.0), ("d", 86_400.0)];
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * units.iter().find(|own| own.0 == unit)?.1).ok()
}

/// Refuses DataFusion's settings that reach past a connection: to the shared memory, the disk or the stack.
pub fn check_engine_setting(name: &str, value: &str) -> Result<()> {
    let name = name.to_lowercase();
    if ["datafusion.runtime.", "datafusion.catalog.", "datafusion.sql_parser."]
        .iter()
        .any(|group| name.starts_with(group))
    {
        return Err(coded("42501", format!("only the server's set-up file may change {name}")));
    }
    // Some are sizes of allocations, whose failure would end the process.
    let is_count = ["partitions", "concurrency", "writers", "files"].iter().any(|word| name.contains(word));
    let most = if is_count {
        256
    } else if name.ends_with("batch_size") {
        1 << 20
    } else {
        1 << 28
    };
    match value.parse::<u128>() {
        Ok(number) if name.starts_with("datafusion.") && number > most => {
            Err(coded("22023", format!("on a server, {name} may be at most {most}")))
        }
        _ => Ok(()),
    }
}
