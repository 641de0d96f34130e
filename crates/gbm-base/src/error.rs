//! The library's error type, and the functions that format names and values for its messages.

use std::borrow::Cow;

/// An error message longer than these two lengths together loses its middle.
const MESSAGE_HEAD_BYTES: usize = 1_000;
const MESSAGE_TAIL_BYTES: usize = 400;
/// The longest name or value that a message quotes in full.
const MAX_QUOTED_BYTES: usize = 60;
/// A list of names in a message ends when it reaches either of these limits.
const MAX_LISTED_NAMES: usize = 50;
const MAX_LISTED_BYTES: usize = 600;
/// A known name is suggested for a misspelt one if their Jaro-Winkler similarity is above this.
const MIN_SIMILARITY: f64 = 0.8;
/// Only the start of a misspelt name is compared, because the comparison takes quadratic time.
const MAX_COMPARED_CHARS: usize = 100;

/// The result of every fallible call in this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`], for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is unknown, out of range, or in conflict with another.
    Option,
    /// A column has a type or a value that cannot be used.
    Data,
    /// A model is damaged, was written by a newer version, or does not support the operation.
    Model,
    /// The input exceeds a documented limit.
    Limit,
    /// The [`Monitor`](crate::Monitor) asked to stop.
    Cancelled,
    /// A bug in this library.
    Internal,
    /// The [`Monitor`](crate::Monitor) refused memory that the call needs.
    Memory,
}

/// An error. Its message names the column or option, says what was wrong with it, and ends with a remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A name or value that the message quotes may be megabytes long. The end is kept because it holds the remedy.
        Self { kind, message: elide_middle(&message.into(), MESSAGE_HEAD_BYTES, MESSAGE_TAIL_BYTES).into() }
    }

    /// Returns the category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Wraps an error from an Arrow kernel. The library built the kernel's input itself, so the error is a bug.
    #[doc(hidden)]
    pub fn arrow(error: arrow_schema::ArrowError) -> Self {
        crate::error!(Internal, "could not build the result: {error}")
    }
}

/// Builds an error: `error!(Data, "column {name} ...")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an error unless the condition holds: `ensure!(x > 0, Option, "...")`.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error!($kind, $($message)+));
        }
    };
}

/// Replaces all but the first `head_bytes` and the last `tail_bytes` of a long text with "...".
fn elide_middle(text: &str, head_bytes: usize, tail_bytes: usize) -> Cow<'_, str> {
    if text.len() <= head_bytes + tail_bytes + "...".len() {
        return text.into();
    }
    let head_end = text.floor_char_boundary(head_bytes);
    let tail_start = text.ceil_char_boundary(text.len() - tail_bytes);
    format!("{}...{}", &text[..head_end], &text[tail_start..]).into()
}

/// Formats a name or value for a message: truncates a long one, and escapes line breaks.
pub fn shorten(text: &str) -> String {
    elide_middle(text, MAX_QUOTED_BYTES, 0).replace('\n', "\\n").replace('\r', "\\r")
}

/// Formats names for a message, as in `'a', 'b' and 3 more`.
pub fn quote_list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let (mut names, mut quoted_names, mut bytes) = (names.into_iter(), Vec::new(), 0);
    while quoted_names.len() < MAX_LISTED_NAMES
        && bytes < MAX_LISTED_BYTES
        && let Some(name) = names.next()
    {
        let quoted = format!("'{}'", shorten(name.as_ref()));
        bytes += quoted.len() + ", ".len();
        quoted_names.push(quoted);
    }
    match names.count() {
        0 => quoted_names.join(", "),
        omitted => format!("{} and {omitted} more", quoted_names.join(", ")),
    }
}

/// Returns a sentence that suggests the known name most similar to `unknown`. If no name is similar, the sentence
/// lists the known names.
pub fn suggest_name<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let unknown: String = unknown.chars().take(MAX_COMPARED_CHARS).flat_map(char::to_lowercase).collect();
    let similarity = |name: &str| strsim::jaro_winkler(&unknown, &name.to_lowercase());
    match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(name) if similarity(name) > MIN_SIMILARITY => format!("Did you mean '{}'?", shorten(name)),
        Some(_) => format!("There are: {}.", quote_list(known)),
        None => "There are none.".into(),
    }
}
