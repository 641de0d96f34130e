//! Cuts text into words, in any script.
//!
//! Stored models hold words in this form, so it must never change.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Unicode keeps some punctuation inside a word, as in `end.Next`. Here it parts words.
fn is_separator(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_alphanumeric() } else { matches!(c, '‘' | '’' | 'ʼ' | '·' | '‧') }
}

fn is_emoji(c: char) -> bool {
    matches!(c, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}')
}

/// Appends each word in one case, and a space after it. In a script without spaces, each character is a word.
pub(super) fn write_words(text: &str, out: &mut String) {
    let first = out.len();
    let mut follows_an_apostrophe = false;
    for part in text.split_inclusive(is_separator) {
        let piece = part.trim_end_matches(is_separator);
        // The ends of don't and we'll belong to their words. The second half of l'eau does not.
        if follows_an_apostrophe && matches!(piece.len(), 1 | 2) && piece.is_ascii() && out.len() > first {
            out.pop();
        }
        follows_an_apostrophe = !piece.is_empty() && part[piece.len()..].starts_with(['\'', '’', 'ʼ']);
        if piece.is_ascii() {
            if !piece.is_empty() {
                out.extend([piece, " "]);
            }
            continue;
        }
        // By way of the upper case, ß meets ss and ς meets σ.
        let folded: String = piece.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
        let segments = folded.split(is_separator).flat_map(UnicodeSegmentation::split_word_bounds);
        let words = segments.filter(|word| word.contains(|c: char| c.is_alphanumeric() || is_emoji(c)));
        out.extend(words.flat_map(|word| [word, " "]));
    }
    out[first..].make_ascii_lowercase();
}

/// What a character counts for in a script without spaces, where a word takes several: Thai and its neighbours, and
/// Chinese and Japanese.
fn part_of_a_word(c: char) -> Option<usize> {
    match c {
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Some(WORD / 6),
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => Some(WORD / 2),
        _ => None,
    }
}

/// The units of [`wordiness`] in a word.
pub const WORD: usize = 6;

/// Roughly the words at the start of a text, up to 20. A link or a code counts as one, and each number, of which an
/// address has some, takes two away.
pub fn wordiness(text: &str) -> usize {
    let (mut words, mut numbers) = (0, 0);
    for token in text[..text.floor_char_boundary(300)].split_whitespace() {
        match (token.chars().filter_map(part_of_a_word).sum(), token.chars().find(|c| c.is_alphanumeric())) {
            (0, None) => {}
            (0, Some(first)) if first.is_numeric() => numbers += 1,
            (0, _) => words += WORD,
            (parts, _) => {
                words += parts;
                numbers += token.split(|c: char| !c.is_numeric()).filter(|digits| !digits.is_empty()).count();
            }
        }
    }
    words.saturating_sub(2 * WORD * numbers).min(20 * WORD)
}

/// A word or a pair as people write it: in a script without spaces, with none between the two.
pub fn as_written(term: &str) -> String {
    let is_unspaced = term.chars().all(|c| c == ' ' || part_of_a_word(c).is_some());
    if is_unspaced { term.replace(' ', "") } else { term.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_cut_as_stored_models_expect() {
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
