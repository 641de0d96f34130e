//! Checks a CSV file's quotes, and finds the line ends that lie outside them.
//!
//! The crate `csv` accepts any input, so a quote that is never closed would swallow rows in silence. Here the grammar
//! of well-quoted rows is a regular expression, and text that leaves it is an error.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::bytes::Regex;

use super::dialect::Dialect;
use super::plain;
use crate::Result;
use crate::blocks::Position;
use crate::error::{error, excerpt, with_option};

struct Grammar {
    /// The whole rows with which some text begins.
    rows: Regex,
    /// Text that is the start of one row, and nothing more.
    unfinished_row: Regex,
    /// A quoted field with the spaces around it. The groups are what comes before the spaces, and the field.
    padded_field: Regex,
}

impl Grammar {
    /// Compiling takes longer than reading a small file, so each dialect's grammar is kept.
    fn of(dialect: &Dialect) -> Arc<Self> {
        static GRAMMARS: LazyLock<Mutex<HashMap<Dialect, Arc<Grammar>>>> = LazyLock::new(Mutex::default);
        GRAMMARS.lock().entry(dialect.clone()).or_insert_with(|| Arc::new(Self::compile(dialect))).clone()
    }

    fn compile(dialect: &Dialect) -> Self {
        let literal = |byte: u8| format!(r"\x{byte:02x}");
        let (delimiter, quote) = (literal(dialect.delimiter), literal(dialect.quote.unwrap_or(b'"')));
        let line_end = dialect.terminator.map_or(r"\r\n".into(), literal);
        let (open_field, cut_escape) = match dialect.escape.map(literal) {
            Some(escape) => (format!("{quote}(?:[^{quote}{escape}]|{quote}{quote}|{escape}.)*"), format!("{escape}?")),
            None => (format!("{quote}(?:[^{quote}]|{quote}{quote})*"), String::new()),
        };
        let (padding, space) = if dialect.is_padded { (" *", " ") } else { ("", "") };
        let trailing = if dialect.delimiter == b' ' { "" } else { " *" };
        let unquoted = format!("[^{quote}{delimiter}{line_end}{space}][^{delimiter}{line_end}]*");
        let field = format!("{padding}(?:{open_field}{quote}{trailing}|{unquoted})?");
        let comment = dialect.comment.map_or(String::new(), |mark| format!("{}[^{line_end}]*|", literal(mark)));
        let regex = |pattern: String| Regex::new(&format!("(?s-u){pattern}")).expect("every byte is escaped");
        Self {
            rows: regex(format!(r"\A(?:(?:{comment}{field}(?:{delimiter}{field})*)[{line_end}])*")),
            unfinished_row: regex(format!(
                r"\A(?:{comment}(?:{field}{delimiter})*(?:{field}|{padding}{open_field}{cut_escape}))\z"
            )),
            padded_field: regex(format!(r"(\A|[{delimiter}{line_end}]) *({open_field}{quote}) *")),
        }
    }
}

/// Returns the length of the whole rows with which `text` begins. The rest must be the start of one more row.
pub(super) fn whole_rows(text: &[u8], start: Position, dialect: &Dialect) -> Result<usize> {
    if !dialect.has_quote(text) {
        return Ok(text.iter().rposition(|&byte| dialect.is_line_end(byte)).map_or(0, |last| last + 1));
    }
    let (grammar, n_checked) = (Grammar::of(dialect), plain::well_quoted_rows(text, dialect));
    let length = n_checked + grammar.rows.find(&text[n_checked..]).map_or(0, |rows| rows.end());
    match grammar.unfinished_row.is_match(&text[length..]) {
        true => Ok(length),
        false => Err(stray_quote(&text[length..], start.after(&text[..length]))),
    }
}

/// Checks the quotes of the text with which a file ends.
pub(super) fn check_last_rows(text: &[u8], start: Position, dialect: &Dialect) -> Result<()> {
    let ended = [text, &[dialect.terminator.unwrap_or(b'\n')]].concat();
    match whole_rows(&ended, start, dialect)? {
        length if length == ended.len() => Ok(()),
        length => Err(stray_quote(&text[length..], start.after(&text[..length]))),
    }
}

fn stray_quote(row: &[u8], start: Position) -> crate::Error {
    let first_line = String::from_utf8_lossy(row.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default());
    error!(
        "a quote on line {} opens a field, and is not closed at the end of a field: {}\n\
         If the file's quotes are ordinary characters, say so: {}. If it writes \\\" for a quote, give escape '\\'",
        start.line,
        excerpt(&first_line),
        with_option("quote ''")
    )
}

/// Returns the text with no spaces around its quoted fields. The crate `csv` would take those for unquoted ones.
pub(super) fn without_padding<'a>(text: &'a [u8], dialect: &Dialect) -> Cow<'a, [u8]> {
    match dialect.is_padded && dialect.has_quote(text) {
        true => Grammar::of(dialect).padded_field.replace_all(text, b"$1$2"),
        false => text.into(),
    }
}

/// Refuses a row of several lines, each of which would be a whole row by itself.
///
/// Two stray quotes, such as those of `"Handy hook` and `pipe 12"`, make one valid field of all the rows between them.
pub(super) fn check_swallowed_rows(
    row: &[u8],
    line: impl FnOnce() -> usize,
    width: usize,
    dialect: &Dialect,
) -> Result<()> {
    // Prose has commas and semicolons of its own, so a few lines may have the right number by chance.
    let min_delimiters = if dialect.delimiter == b'\t' { 1 } else { 12 };
    let lines = || row.split(|&byte| dialect.is_line_end(byte)).filter(|line| !line.is_empty());
    let is_whole_row = |line: &[u8]| memchr::memchr_iter(dialect.delimiter, line).count() + 1 == width;
    if !lines().all(is_whole_row) || lines().count() < 3 || lines().count() * (width - 1) < min_delimiters {
        return Ok(());
    }
    Err(error!(
        "a quote on line {} makes one value of {} lines that each look like a row. If they are rows, say so: {}. \
         If they are one value, give newlines_in_values true",
        line(),
        lines().count(),
        with_option("quote ''")
    ))
}
