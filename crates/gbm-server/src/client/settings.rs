//! Holds the Postgres settings of one client, and limits which of DataFusion's settings a client may change.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use gbm_postgres_types::{SqlState, sql_error};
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

/// The settings that clients set or read. Only the first three have any effect.
const DEFINITIONS: &[Definition] = &[
    changeable("statement_timeout", "0"),
    changeable("timezone", "UTC"),
    changeable("search_path", "public"),
    changeable("application_name", ""),
    changeable("client_min_messages", "notice"),
    changeable("extra_float_digits", "1"),
    changeable("idle_in_transaction_session_timeout", "0"),
    changeable("lock_timeout", "0"),
    fixed("bytea_output", "hex"),
    fixed("client_encoding", "UTF8"),
    fixed("datestyle", "ISO"),
    fixed("default_transaction_isolation", "read committed"),
    fixed("default_transaction_read_only", "off"),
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

/// The current value of each setting. Clones share their values.
#[derive(Clone)]
pub struct Settings(Arc<Mutex<BTreeMap<&'static str, String>>>);

impl Settings {
    /// Returns the defaults, changed by the parameters that the client sent at login.
    pub fn from_startup(startup_parameters: &HashMap<String, String>, ctx: &SessionContext) -> Result<Self> {
        let mut values: BTreeMap<_, String> =
            DEFINITIONS.iter().map(|definition| (definition.name, definition.default.into())).collect();
        values.insert("session_authorization", startup_parameters.get("user").cloned().unwrap_or_default());
        let settings = Self(Arc::new(Mutex::new(values)));
        settings.set("timezone", None, ctx)?;
        // Errors are ignored here. Not every parameter is a setting, and JDBC may send a time zone that only Java
        // knows.
        for (name, value) in startup_parameters {
            _ = settings.set(name, Some(value), ctx);
        }
        // `options` holds settings in the form `-c name=value` or `--name=value`.
        let options = startup_parameters.get("options").map_or("", String::as_str);
        for option in options.split_whitespace().filter(|&word| word != "-c") {
            let assignment = option.trim_start_matches("--").trim_start_matches("-c");
            let (name, value) = assignment.split_once('=').unwrap_or((option, ""));
            settings.set(name, Some(value), ctx)?;
        }
        Ok(settings)
    }

    pub fn get(&self, name: &str) -> Result<String> {
        Ok(self.0.lock()[find_definition(name)?.name].clone())
    }

    /// Returns the rows of `pg_settings`, with the columns `name` and `setting`.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let values = self.0.lock();
        let names = Arc::new(StringArray::from_iter_values(values.keys()));
        let settings = Arc::new(StringArray::from_iter_values(values.values()));
        Ok(RecordBatch::try_from_iter([("name", names as _), ("setting", settings as _)])?)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        parse_duration(&self.0.lock()["statement_timeout"]).filter(|timeout| !timeout.is_zero())
    }

    /// Sets a value, or with `None` restores the default. A fixed setting accepts only its default, and never changes.
    pub fn set(&self, name: &str, value: Option<&str>, ctx: &SessionContext) -> Result<()> {
        let &Definition { name, default, is_changeable } = find_definition(name)?;
        let mut value = value.unwrap_or(default);
        let invalid = sql_error(SqlState::INVALID_PARAMETER_VALUE, format!("{name} cannot be '{value}'"));
        if !is_changeable {
            // `ISO, MDY` counts as `ISO`, and `utf-8` as `UTF8`.
            let is_default = value.replace('-', "").to_lowercase().starts_with(&default.to_lowercase());
            return if is_default { Ok(()) } else { Err(invalid) };
        }
        let state = ctx.state_ref();
        match name {
            "statement_timeout" if parse_duration(value).is_none() => return Err(invalid),
            "timezone" => gbm_sql::set_time_zone(&mut state.write(), Some(value)).map_err(|_| invalid)?,
            "search_path" => {
                // DataFusion searches only one schema, so the first ordinary schema in the list is used.
                let mut schemas = value.split(',').map(|schema| schema.trim().trim_matches('"'));
                value = schemas.find(|schema| !["$user", "pg_catalog", ""].contains(schema)).unwrap_or(default);
                state.write().config_mut().options_mut().catalog.default_schema = value.into();
            }
            _ => {}
        }
        self.0.lock().insert(name, value.into());
        Ok(())
    }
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
