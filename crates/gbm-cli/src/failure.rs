//! How a statement ends badly: its message, advice in the shell's own terms, and the exit code.

use std::error::Error;
use std::fmt;
use std::io::ErrorKind;
use std::iter::successors;
use std::process::ExitCode;

use datafusion::error::DataFusionError;

use crate::passwords::without_passwords;
use crate::terminal::visible;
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
        // The reader of a pipe, such as `head`, has seen enough.
        if matches!(error.find_root(), DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::from(141);
        }
        let (message, advice) = describe(error);
        eprintln!("Error: {}", visible(&message));
        advice.inspect(|advice| eprintln!("{advice}"));
        ExitCode::FAILURE
    }
}

/// An error's message, which holds no secret, and any advice.
pub fn describe(error: &DataFusionError) -> (String, Option<&'static str>) {
    let message = match (Coded::within(error), error.find_root()) {
        (Some(coded), _) => coded.message.clone(),
        // Around these, DataFusion adds only the name of the rule or the stage that was running.
        (_, DataFusionError::Plan(message) | DataFusionError::Execution(message)) => message.clone(),
        _ => error.strip_backtrace(),
    };
    let advice = ADVICE.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign)));
    (without_passwords(stores::without_credentials(&message)), advice.map(|own| own.1))
}

/// An error whose SQLSTATE is known.
#[derive(Debug)]
pub struct Coded {
    pub code: String,
    message: String,
}

pub fn coded(code: &str, message: impl Into<String>) -> DataFusionError {
    DataFusionError::External(Box::new(Coded { code: code.into(), message: message.into() }))
}

impl Coded {
    pub fn within(error: &DataFusionError) -> Option<&Self> {
        successors(Some(error as &dyn Error), |&own| own.source()).find_map(|own| own.downcast_ref())
    }
}

impl fmt::Display for Coded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Coded {}

/// For what the engine or the core may say, the remedy in SQL.
const ADVICE: &[(&[&str], &str)] = &[
    (&["Resources exhausted"], memory::ADVICE),
    (
        &["values look like numbers"],
        "The reader options null_values and decimal_mark say how a CSV file writes its numbers. In a query, \
         regexp_replace(x, '[^0-9.-]', '', 'g') takes out currencies and units, and try_cast(x AS DOUBLE) makes NULL \
         of what is still no number.",
    ),
    (
        &["values look like dates"],
        "The reader option date_format says how a CSV file writes its dates. In a query, to_date(x, '%d/%m/%Y') or \
         to_timestamp(x, '%m/%d/%Y %H:%M') reads them by a format.",
    ),
    (&["error parsing time"], "Write a time with its seconds, as in '2024-03-09 12:00:00'."),
    (
        &["BadScheme", "HTTP error: builder error"],
        "For an S3 server whose address begins with http://, set AWS_ALLOW_HTTP=true.",
    ),
    (&["whose categories have no order. Pass"], "For example: {size_rank: array_position(['S', 'M', 'L'], size)}."),
];
