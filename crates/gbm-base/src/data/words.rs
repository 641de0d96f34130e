//! Splits text in any script into normalised words, and estimates how many words a text has.
//!
//! Stored models hold words in this normalised form, so the splitting rules must never change.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Word counts are integers in units of a sixth of a word, so that one character can count as part of a word.
pub const UNITS_PER_WORD: usize = 6;
/// [`estimate_word_units`] reads at most this much of a text, and counts at most `MAX_COUNTED_WORDS` words.
const MAX_SCANNED_BYTES: usize = 300;
const MAX_COUNTED_WORDS: usize = 20;
/// Each number lowers the estimate by this many words, so that an address does not look like prose.
const WORDS_DEDUCTED_PER_NUMBER: usize = 2;

/// Returns whether a character separates words.
/// Unicode's rules would keep some of these characters inside a word, as in `end.Next`.
fn is_separator(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_alphanumeric() } else { matches!(c, '‘' | '’' | 'ʼ' | '·' | '‧') }
}

fn is_emoji(c: char) -> bool {
    matches!(c, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}')
}

/// Appends each word of `text` to `out`, case-folded and followed by a space.
/// In a script without spaces, most characters become a word each.
pub(super) fn write_words(text: &str, out: &mut String) {
    let start = out.len();
    let mut follows_an_apostrophe = false;
    for part in text.split_inclusive(is_separator) {
        let piece = part.trim_end_matches(is_separator);
        // A short piece after an apostrophe joins the previous word, as in don't and we'll. The end of l'eau does not.
        if follows_an_apostrophe && matches!(piece.len(), 1 | 2) && piece.is_ascii() && out.len() > start {
            out.pop();
        }
        follows_an_apostrophe = !piece.is_empty() && part[piece.len()..].starts_with(['\'', '’', 'ʼ']);
        if piece.is_ascii() {
            if !piece.is_empty() {
                out.extend([piece, " "]);
            }
            continue;
        }
        // Converting to upper case first makes ß equal to ss, and ς equal to σ.
        let folded: String = piece.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
        let segments = folded.split(is_separator).flat_map(UnicodeSegmentation::split_word_bounds);
        let words = segments.filter(|word| word.contains(|c: char| c.is_alphanumeric() || is_emoji(c)));
        out.extend(words.flat_map(|word| [word, " "]));
    }
    out[start..].make_ascii_lowercase();
}

/// Returns the word units that a character counts for, if its script has no spaces between words.
fn unspaced_character_units(c: char) -> Option<usize> {
    match c {
        // Thai, Lao, Myanmar and Khmer.
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Some(UNITS_PER_WORD / 6),
        // Japanese and Chinese.
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => Some(UNITS_PER_WORD / 2),
        _ => None,
    }
}

/// Estimates the number of words at the start of a text, times [`UNITS_PER_WORD`]. Training uses the estimate to tell
/// free text from categories. A link or a product code counts as one word, and numbers lower the estimate.
pub fn estimate_word_units(text: &str) -> usize {
    let (mut units, mut numbers) = (0, 0);
    for piece in text[..text.floor_char_boundary(MAX_SCANNED_BYTES)].split_whitespace() {
        let unspaced_units: usize = piece.chars().filter_map(unspaced_character_units).sum();
        if unspaced_units > 0 {
            units += unspaced_units;
            numbers += piece.split(|c: char| !c.is_numeric()).filter(|digits| !digits.is_empty()).count();
            continue;
        }
        match piece.chars().find(|c| c.is_alphanumeric()) {
            Some(first) if first.is_numeric() => numbers += 1,
            Some(_) => units += UNITS_PER_WORD,
            None => {}
        }
    }
    units.saturating_sub(WORDS_DEDUCTED_PER_NUMBER * UNITS_PER_WORD * numbers).min(MAX_COUNTED_WORDS * UNITS_PER_WORD)
}

/// Returns a word or a word pair as people write it. A pair in a script without spaces loses its space.
pub fn display_token(token: &str) -> String {
    let is_unspaced = token.chars().all(|c| c == ' ' || unspaced_character_units(c).is_some());
    if is_unspaced { token.replace(' ', "") } else { token.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_stored_models_expect() {
        for (text, expected) in [
            ("Don't buy.NEVER again!! (3.5/5)", "dont buy never again 3 5 5 "),
            ("Don’t  e-mail\tme_now l'eau 'so'", "dont e mail me now l eau so "),
            ("STRASSE Straße cafe\u{301} CAFÉ ﬁne Ｗｉｄｅ", "strasse strasse café café fine wide "),
            ("ΟΔΟΣ οδος Очень «хорошо»", "οδοσ οδοσ очень хорошо "),
            ("很好吃，ホテルです。", "很 好 吃 ホテル で す "),
            ("ดีมาก नमस्ते 좋아요", "ดี ม า ก नमस्ते 좋아요 "),
            ("ok👍 ... \u{a0}", "ok 👍 "),
        ] {
            let mut words = String::new();
            write_words(text, &mut words);
            assert_eq!(words, expected);
        }
    }
}
