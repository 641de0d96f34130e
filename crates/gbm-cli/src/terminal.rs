//! Keeps text from a file or a database from acting on the terminal that shows it.

use std::borrow::Cow;

/// Returns the text with each control character but the line feed written out, as in `\u{1b}`.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_control = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_control) {
        return text.into();
    }
    let shown =
        |character: char| if is_control(character) { character.escape_default().to_string() } else { character.into() };
    text.chars().map(shown).collect()
}
