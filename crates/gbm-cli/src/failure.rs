//! How a statement ends badly: its message, advice in the shell's own terms, and the exit code.

use std::io::ErrorKind;
use std::process::ExitCode;

use datafusion::error::DataFusionError;

use crate::{memory, stores};

pub enum Failure {
    Interrupted,
    Error(DataFusionError),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

impl Failure {
    /// Tells the user, and gives the code with which to exit.
    pub fn report(&self) -> ExitCode {
        let Self::Error(error) = self else {
            eprintln!("Cancelled.");
            return ExitCode::from(130);
        };
        let message = match error.find_root() {
            // The reader of a pipe, such as `head`, has seen enough.
            DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe => return ExitCode::from(141),
            // Around these, DataFusion adds only the name of the rule or the stage that was running.
            DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
            _ => error.strip_backtrace(),
        };
        eprintln!("Error: {}", stores::without_credentials(&message));
        if let Some((_, advice)) = ADVICE.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign))) {
            eprintln!("{advice}");
        }
        ExitCode::FAILURE
    }
}

/// For what the engine or the core may say, the remedy in SQL.
const ADVICE: &[(&[&str], &str)] = &[
    (&["Resources exhausted"], memory::ADVICE),
    (
        &["unequal lengths", "incorrect number of fields", "fields, but its header"],
        "The rows of a CSV file differ in length. Read it with CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' \
         OPTIONS (...): skip_rows 2 passes over lines above the header, delimiter ';' names the separator, \
         truncated_rows true allows short rows, and newlines_in_values true allows line breaks within quotes.",
    ),
    (
        &["invalid UTF-8", "invalid utf-8"],
        "If a CSV file has another encoding, name it: \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (encoding 'windows-1252').",
    ),
    (
        &["Error while parsing value"],
        "A CSV column's type comes from its first 1,000 rows. To look further, use CREATE EXTERNAL TABLE t STORED AS \
         CSV LOCATION '...' OPTIONS (schema_infer_max_rec 1000000), and then try_cast the column.",
    ),
    (
        &["values look like numbers"],
        "try_cast(x AS DOUBLE) makes NULL of what is no number. Before it, replace(x, ',', '.') mends decimal commas, \
         and regexp_replace(x, '[^0-9.-]', '', 'g') takes out thousands separators, currencies and units.",
    ),
    (
        &["values look like dates"],
        "to_date(x, '%d/%m/%Y') or to_timestamp(x, '%m/%d/%Y %H:%M') reads them by a format.",
    ),
    (
        &["BadScheme", "HTTP error: builder error"],
        "For an S3 server whose address begins with http://, set AWS_ALLOW_HTTP=true.",
    ),
    (&["whose categories have no order. Pass"], "For example: {size_rank: array_position(['S', 'M', 'L'], size)}."),
];
