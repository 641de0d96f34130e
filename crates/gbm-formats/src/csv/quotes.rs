//! Checks a CSV file's quotes, and finds the line ends that lie outside them.
//!
//! The `csv` crate accepts any input, so a quote that is never closed would silently swallow rows. This module
//! describes correctly quoted rows with a regular expression, and any text that does not match is an error.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::bytes::Regex;

use super::dialect::Dialect;
use super::plain;
use crate::Result;
use crate::blocks::Position;
use crate::error::{error, example_statement, excerpt};

struct Grammar {
    /// Matches the complete rows at the start of a text.
    rows: Regex,
    /// Matches a text that is only the start of one row.
    unfinished_row: Regex,
    /// Matches a quoted field with the spaces around it. Group 1 is what precedes the spaces, and group 2 is the field.
    padded_field: Regex,
}

impl Grammar {
    /// Returns a dialect's grammar. It is cached, because compiling it takes longer than reading a small file.
    fn cached(dialect: &Dialect) -> Arc<Self> {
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

/// Returns the length of the complete rows at the start of `text`. Fails unless the rest is the start of one more row.
pub(super) fn whole_rows(text: &[u8], start: Position, dialect: &Dialect) -> Result<usize> {
    if !dialect.has_quote(text) {
        return Ok(text.iter().rposition(|&byte| dialect.is_line_end(byte)).map_or(0, |last| last + 1));
    }
    let (grammar, n_checked) = (Grammar::cached(dialect), plain::well_quoted_rows(text, dialect));
    let length = n_checked + grammar.rows.find(&text[n_checked..]).map_or(0, |rows| rows.end());
    match grammar.unfinished_row.is_match(&text[length..]) {
        true => Ok(length),
        false => Err(stray_quote_error(&text[length..], start.after(&text[..length]))),
    }
}

/// Checks the quotes of a text that must hold only complete rows. The last row may lack its line end.
pub(super) fn check_last_rows(text: &[u8], start: Position, dialect: &Dialect) -> Result<()> {
    let terminated = [text, &[dialect.terminator.unwrap_or(b'\n')]].concat();
    match whole_rows(&terminated, start, dialect)? {
        length if length == terminated.len() => Ok(()),
        length => Err(stray_quote_error(&text[length..], start.after(&text[..length]))),
    }
}

fn stray_quote_error(row: &[u8], start: Position) -> crate::Error {
    let first_line = String::from_utf8_lossy(row.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default());
    error!(
        "a quote on line {} opens a field, and is not closed at the end of a field: {}\n\
         If the file's quotes are ordinary characters, say so: {}. If it writes \\\" for a quote, give escape '\\'",
        start.line,
        excerpt(&first_line),
        example_statement("quote ''")
    )
}

/// Removes the spaces around quoted fields. With those spaces, the `csv` crate would treat the fields as unquoted.
pub(super) fn without_padding<'a>(text: &'a [u8], dialect: &Dialect) -> Cow<'a, [u8]> {
    match dialect.is_padded && dialect.has_quote(text) {
        true => Grammar::cached(dialect).padded_field.replace_all(text, b"$1$2"),
        false => text.into(),
    }
}

/// Fails if a row spans several lines, each of which would be a complete row by itself.
///
/// Two stray quotes, as in `"Handy hook` and `pipe 12"`, turn all the rows between them into one valid field.
pub(super) fn check_swallowed_rows(
    row: &[u8],
    line: impl FnOnce() -> usize,
    width: usize,
    dialect: &Dialect,
) -> Result<()> {
    // Prose has its own commas and semicolons, so a few lines may have the right number of delimiters by chance.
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
        example_statement("quote ''")
    ))
}
