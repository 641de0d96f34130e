//! Holds the Postgres settings of one client, and limits which of DataFusion's settings a client may change.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::error::Result;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_session::{Isolation, Modes};
use parking_lot::Mutex;

/// The version of Postgres whose catalog is imitated.
pub const SERVER_VERSION: &str = "16.6";

/// The upper limits for DataFusion's numeric settings. Some of these settings size allocations, and a failed allocation
/// would end the process.
const MAX_COUNT_SETTING: u128 = 256;
const MAX_BATCH_SIZE: u128 = 1 << 20;
const MAX_OTHER_SETTING: u128 = 1 << 28;

/// One of Postgres' settings.
struct Definition {
    name: &'static str,
    default: &'static str,
    is_changeable: bool,
}

const fn changeable(name: &'static str, default: &'static str) -> Definition {
    Definition { name, default, is_changeable: true }
}

const fn fixed(name: &'static str, default: &'static str) -> Definition {
    Definition { name, default, is_changeable: false }
}

/// The settings that clients set or read. Only the first five have any effect.
const DEFINITIONS: &[Definition] = &[
    changeable("statement_timeout", "0"),
    changeable("timezone", "UTC"),
    changeable("search_path", "public"),
    changeable("default_transaction_isolation", "read committed"),
    changeable("default_transaction_read_only", "off"),
    changeable("application_name", ""),
    changeable("client_min_messages", "notice"),
    changeable("extra_float_digits", "1"),
    changeable("idle_in_transaction_session_timeout", "0"),
    changeable("jit", "off"),
    changeable("lock_timeout", "0"),
    fixed("bytea_output", "hex"),
    fixed("client_encoding", "UTF8"),
    fixed("datestyle", "ISO"),
    fixed("default_table_access_method", "heap"),
    fixed("integer_datetimes", "on"),
    fixed("intervalstyle", "postgres"),
    fixed("lc_collate", "C"),
    fixed("max_identifier_length", "63"),
    fixed("max_index_keys", "32"),
    fixed("server_encoding", "UTF8"),
    fixed("server_version", SERVER_VERSION),
    fixed("server_version_num", "160006"),
    fixed("session_authorization", ""),
    fixed("standard_conforming_strings", "on"),
    fixed("transaction_isolation", "read committed"),
    fixed("transaction_read_only", "off"),
];

fn find_definition(name: &str) -> Result<&'static Definition> {
    let definition = DEFINITIONS.iter().find(|definition| definition.name.eq_ignore_ascii_case(name));
    definition.ok_or_else(|| sql_error(SqlState::UNDEFINED_OBJECT, format!("there is no setting {name}")))
}

const ISOLATION_LEVELS: [(&str, Isolation); 4] = [
    ("read committed", Isolation::ReadCommitted),
    ("read uncommitted", Isolation::ReadCommitted),
    ("repeatable read", Isolation::RepeatableRead),
    ("serializable", Isolation::Serializable),
];

type Values = BTreeMap<&'static str, String>;

/// The value of each setting. Clones share their values.
#[derive(Clone, Default)]
pub struct Settings(Arc<Mutex<History>>);

#[derive(Default)]
struct History {
    current: Values,
    /// The values that a commit keeps, which leave out those of `SET LOCAL`.
    after_commit: Values,
    after_rollback: Values,
    /// The values that `RESET` restores.
    at_login: Values,
}

impl Settings {
    /// Returns the defaults, changed by the parameters that the client sent at login.
    pub fn from_startup(startup_parameters: &HashMap<String, String>) -> Result<Self> {
        let mut values: Values =
            DEFINITIONS.iter().map(|definition| (definition.name, definition.default.into())).collect();
        values.insert("session_authorization", startup_parameters.get("user").cloned().unwrap_or_default());
        // Errors are ignored here. Not every parameter is a setting, and JDBC may send a time zone that only Java
        // knows.
        values.extend(startup_parameters.iter().filter_map(|(name, value)| checked_value(name, value).ok().flatten()));
        // `options` holds settings in the form `-c name=value` or `--name=value`.
        let options = startup_parameters.get("options").map_or("", String::as_str);
        for option in options.split_whitespace().filter(|&word| word != "-c") {
            let assignment = option.trim_start_matches("--").trim_start_matches("-c");
            let (name, value) = assignment.split_once('=').unwrap_or((option, ""));
            values.extend(checked_value(name, value)?);
        }
        let [current, after_commit, after_rollback, at_login] = std::array::from_fn(|_| values.clone());
        Ok(Self(Arc::new(Mutex::new(History { current, after_commit, after_rollback, at_login }))))
    }

    pub fn get(&self, name: &str) -> Result<String> {
        Ok(self.0.lock().current[find_definition(name)?.name].clone())
    }

    /// Returns the rows of `pg_settings`, with the columns `name` and `setting`.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let values = &self.0.lock().current;
        let names = Arc::new(StringArray::from_iter_values(values.keys()));
        let settings = Arc::new(StringArray::from_iter_values(values.values()));
        Ok(RecordBatch::try_from_iter([("name", names as _), ("setting", settings as _)])?)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        parse_duration(&self.0.lock().current["statement_timeout"]).filter(|timeout| !timeout.is_zero())
    }

    /// Sets a value, or with `None` restores the one at login. With `is_local`, it lasts until the transaction ends.
    pub fn set(&self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let history = &mut *self.0.lock();
        let changed = checked_value(name, value.unwrap_or(&history.at_login[find_definition(name)?.name]))?;
        history.after_commit.extend(changed.clone().filter(|_| !is_local));
        history.current.extend(changed);
        Ok(())
    }

    pub fn reset_all(&self) {
        let history = &mut *self.0.lock();
        (history.current, history.after_commit) = (history.at_login.clone(), history.at_login.clone());
    }

    /// Keeps or undoes the changes of the transaction that has just ended.
    pub fn end_transaction(&self, is_committed: bool) {
        let history = &mut *self.0.lock();
        let kept = if is_committed { history.after_commit.clone() } else { history.after_rollback.clone() };
        (history.current, history.after_commit, history.after_rollback) = (kept.clone(), kept.clone(), kept);
    }

    /// Returns the modes of the transactions that do not choose their own.
    pub fn default_modes(&self) -> Modes {
        let values = &self.0.lock().current;
        let level = ISOLATION_LEVELS.iter().find(|(name, _)| *name == values["default_transaction_isolation"]);
        Modes {
            isolation: level.map(|&(_, level)| level),
            is_read_only: Some(values["default_transaction_read_only"] == "on"),
        }
    }

    pub fn set_default_modes(&self, modes: Modes) -> Result<()> {
        mode_values(modes).try_for_each(|(name, value)| self.set(&format!("default_{name}"), Some(value), false))
    }

    /// Makes `SHOW` give the modes of the current transaction.
    pub fn show_modes(&self, modes: Modes) {
        self.0.lock().current.extend(mode_values(modes).map(|(name, value)| (name, value.into())));
    }
}

fn mode_values(modes: Modes) -> impl Iterator<Item = (&'static str, &'static str)> {
    let level = ISOLATION_LEVELS.iter().find(|(_, level)| Some(*level) == modes.isolation);
    let read_only = modes.is_read_only.map(|is_on| ("transaction_read_only", if is_on { "on" } else { "off" }));
    level.map(|&(name, _)| ("transaction_isolation", name)).into_iter().chain(read_only)
}

/// Returns a setting's name and value in their usual forms. A fixed setting accepts only its default, and gives `None`.
fn checked_value(name: &str, value: &str) -> Result<Option<(&'static str, String)>> {
    let &Definition { name, default, is_changeable } = find_definition(name)?;
    let lowercase = value.to_lowercase();
    let checked = match name {
        // `ISO, MDY` counts as `ISO`, and `utf-8` as `UTF8`.
        _ if !is_changeable && lowercase.replace('-', "").starts_with(&default.to_lowercase()) => return Ok(None),
        _ if !is_changeable => None,
        "statement_timeout" => parse_duration(value).and(Some(value)),
        "timezone" => gbm_sql::parse_zone(value).ok().and(Some(value)),
        "default_transaction_isolation" => {
            ISOLATION_LEVELS.iter().map(|&(level, _)| level).find(|level| *level == lowercase)
        }
        "default_transaction_read_only" if ["on", "true", "yes", "1"].contains(&lowercase.as_str()) => Some("on"),
        "default_transaction_read_only" => ["off", "false", "no", "0"].contains(&lowercase.as_str()).then_some("off"),
        "search_path" => {
            // DataFusion searches only one schema, so the first ordinary schema in the list is used.
            let mut schemas = value.split(',').map(|schema| schema.trim().trim_matches('"'));
            schemas.find(|schema| !["$user", "pg_catalog", ""].contains(schema)).or(Some(default))
        }
        _ => Some(value),
    };
    let invalid = || sql_error(SqlState::INVALID_PARAMETER_VALUE, format!("{name} cannot be '{value}'"));
    Ok(Some((name, checked.ok_or_else(invalid)?.into())))
}

/// Parses a number with one of Postgres' units of time. A number without a unit is in milliseconds.
fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds_per_unit = match unit {
        "us" => 1e-6,
        "" | "ms" => 1e-3,
        "s" => 1.0,
        "min" => 60.0,
        "h" => 3_600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds_per_unit).ok()
}

/// Refuses a DataFusion setting that could affect other clients, through the shared memory, the disk or the stack.
pub fn check_engine_setting(name: &str, value: &str) -> Result<()> {
    const SETUP_ONLY: [&str; 3] = ["datafusion.runtime.", "datafusion.catalog.", "datafusion.sql_parser."];
    let name = name.to_lowercase();
    if SETUP_ONLY.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(sql_error(
            SqlState::INSUFFICIENT_PRIVILEGE,
            format!("only the server's set-up file may change {name}"),
        ));
    }
    let is_count = ["partitions", "concurrency", "writers", "files"].iter().any(|word| name.contains(word));
    let max = if is_count {
        MAX_COUNT_SETTING
    } else if name.ends_with("batch_size") {
        MAX_BATCH_SIZE
    } else {
        MAX_OTHER_SETTING
    };
    match value.parse::<u128>() {
        Ok(number) if name.starts_with("datafusion.") && number > max => {
            Err(sql_error(SqlState::INVALID_PARAMETER_VALUE, format!("on a server, {name} may be at most {max}")))
        }
        _ => Ok(()),
    }
}
