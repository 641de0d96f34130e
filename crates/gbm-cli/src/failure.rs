//! Reports a failure on standard error, and chooses the exit code.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use datafusion::error::DataFusionError;
use gbm_session::{ErrorDescription, describe_error};

use crate::terminal::escape_controls;

/// By convention, a process that a signal stops exits with 128 plus the signal's number. These are SIGINT and SIGPIPE.
const EXIT_INTERRUPTED: u8 = 130;
const EXIT_BROKEN_PIPE: u8 = 141;

pub enum Failure {
    /// The user pressed Ctrl-C.
    Interrupted,
    Error(DataFusionError),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Error(error.into())
    }
}

impl Failure {
    /// Prints the failure, and returns the exit code for it.
    pub fn report(&self) -> ExitCode {
        let Self::Error(error) = self else {
            eprintln!("Cancelled.");
            return ExitCode::from(EXIT_INTERRUPTED);
        };
        // A reader such as `head` closes the pipe when it has read enough, which needs no message.
        if matches!(error.find_root(), DataFusionError::IoError(error) if error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::from(EXIT_BROKEN_PIPE);
        }
        let ErrorDescription { message, advice } = describe_error(error);
        eprintln!("Error: {}", escape_controls(&message));
        if let Some(advice) = advice {
            eprintln!("{advice}");
        }
        ExitCode::FAILURE
    }
}
