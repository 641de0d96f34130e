//! Recognises untidy text values: other spellings of one value, and words that stand for a missing value.

use unicode_normalization::UnicodeNormalization;

use super::names::trim_and_lowercase;

/// Returns a form of `value` that is the same for spellings that differ only in case, outer spaces, a final period or
/// Unicode form.
pub fn normalise_spelling(value: &str) -> String {
    // NFKC is needed because macOS stores an accent as a separate character, and Japanese keyboards type wide letters.
    trim_and_lowercase(&value.nfkc().collect::<String>()).trim_end_matches('.').to_owned()
}

/// Whether people or spreadsheets write `value` in place of a missing value, as with `N/A`, `?` or `#DIV/0!`.
pub fn is_missing_marker(value: &str) -> bool {
    const MARKERS: [&str; 12] =
        ["", "na", "nan", "null", "none", "nil", "missing", "unknown", "nd", "value", "div0", "ka"];
    let letters: String = value.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    MARKERS.contains(&letters.as_str())
}
