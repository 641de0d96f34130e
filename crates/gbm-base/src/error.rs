//! The one error type: a kind for programs and a message for people.

use std::borrow::Cow;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is unknown, out of range, or in conflict with another.
    Option,
    /// A column has a type or a value that cannot be used.
    Data,
    /// A model is damaged, too new, or unfit for what was asked of it.
    Model,
    /// The input is past a stated limit.
    Limit,
    /// The [`Monitor`](crate::Monitor) asked to stop.
    Cancelled,
    /// A fault in this crate.
    Internal,
    /// The [`Monitor`](crate::Monitor) refused memory that the call needs.
    Memory,
}

/// An error whose message names the column or option, what arrived, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // Any name or value that a message quotes may be megabytes long. The remedy comes last, so the end is kept.
        Self { kind, message: without_middle(&message.into(), 1_000, 400).into() }
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// An Arrow kernel refused arrays that this crate built.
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

fn without_middle(text: &str, head: usize, tail: usize) -> Cow<'_, str> {
    if text.len() <= head + tail + 3 {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(head), text.ceil_char_boundary(text.len() - tail));
    format!("{}...{}", &text[..head], &text[tail..]).into()
}

/// A name or a value for a message: on one line, and cut short if it is long.
pub fn shortened(text: &str) -> String {
    without_middle(text, 60, 0).replace('\n', "\\n").replace('\r', "\\r")
}

/// Quotes names for a message, and cuts a long list short.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let (mut names, mut shown, mut bytes) = (names.into_iter(), Vec::new(), 0);
    while shown.len() < 40
        && bytes < 600
        && let Some(name) = names.next()
    {
        shown.push(format!("'{}'", shortened(name.as_ref())));
        bytes += shown[shown.len() - 1].len() + 2;
    }
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A sentence that offers the known name nearest to a wrong one, or lists them when none is near.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let wrong: String = wrong.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(name) > 0.8 => format!("Did you mean '{}'?", shortened(name)),
        Some(_) => format!("There are: {}.", listed(known)),
        None => "There are none.".into(),
    }
}
