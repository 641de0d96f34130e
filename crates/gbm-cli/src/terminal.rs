//! Prevents text from a file or a database from sending control sequences to the terminal.

use std::borrow::Cow;

/// Escapes each control character except the line feed, as in `\u{1b}`.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let is_control = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_control) {
        return text.into();
    }
    let escape =
        |character: char| if is_control(character) { character.escape_default().to_string() } else { character.into() };
    text.chars().map(escape).collect()
}
