//! The crate's error type, which holds a message for the user.

use arrow_schema::ArrowError;

/// What is wrong with a file, and what to do about it. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error {
    ($($message:tt)*) => { $crate::Error(format!($($message)*)) };
}
pub(crate) use error;

macro_rules! from_library_errors {
    ($($library_error:ty),*) => {$(
        impl From<$library_error> for Error {
            fn from(cause: $library_error) -> Self {
                Self(cause.to_string())
            }
        }
    )*};
}
from_library_errors!(std::io::Error, ArrowError, csv::Error, calamine::Error, rust_xlsxwriter::XlsxError);

/// Returns an example statement that sets a reader option, to end a message with.
pub(crate) fn example_statement(option: &str) -> String {
    format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS ({option})")
}

/// Shortens a value or a line, so that it can be quoted in a message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
