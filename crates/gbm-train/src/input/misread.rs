//! Notices numbers and dates that a file reader left as text. As categories they would lose their order.

use foldhash::HashMap;
use gbm_base::data::folded;
use gbm_base::error::shortened;
use gbm_base::{Result, error};
use unicode_normalization::UnicodeNormalization;

/// From this many distinct values on, such a column is an error rather than a note.
const MANY: usize = 25;
/// The same for numbers with a unit, since terms and sizes such as `36 months` are often meant as categories.
const MANY_WITH_UNITS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Look {
    /// Digits alone, as a postcode has.
    Digits,
    Number,
    /// A number and a unit: `12.5 kg`.
    Measure,
    Date,
    /// Near to a number, but not as anyone writes one: `10.0.0.1`, `2.10.3`, `008.45`, `V45.81`.
    Code,
    Other,
}

/// A note for the user, or an error, if the distinct `values` of a column look misread.
/// `remedy` says how to keep them as they are.
pub fn check(role: &str, name: &str, values: &[String], remedy: &str) -> Result<Option<String>> {
    let mut counts = [0; 6];
    for value in values {
        counts[look(value) as usize] += 1;
        // A file has only a few spellings of "missing", perhaps a repeated header, and the odd slip of the keys.
        if counts[Look::Other as usize] > 5 + values.len() / 50 || counts[Look::Code as usize] > 1 + values.len() / 100
        {
            return Ok(None);
        }
    }
    let [digits, numbers, measures, dates, codes, others] = counts;
    let example = |wanted: Look| values.iter().find(|value| look(value) == wanted).map_or("", String::as_str);
    // Addresses such as `12 High` have many words, and a measure has one unit.
    let unit = with_unit(example(Look::Measure)).map(|(_, unit)| unit);
    let is_measured = measures > 2 * (digits + numbers + dates + codes + others) + 3
        && values.iter().filter_map(|value| with_unit(value)).all(|(_, own)| Some(own) == unit);
    let strays = measures + codes + others;
    if !is_measured && (digits + numbers + dates < 2 * strays + 3 || strays > 5 + values.len() / 50) {
        return Ok(None);
    }
    let is_plain_number = |value: &&String| value.parse::<f64>().is_ok_and(f64::is_finite);
    let (what, example) = if is_measured {
        ("numbers", example(Look::Measure))
    } else if dates > digits + numbers {
        ("dates or times", example(Look::Date))
    } else if numbers > 0 || values.iter().any(|value| is_stand_in(value)) {
        // The value that kept the reader from seeing numbers is the one to show.
        ("numbers", values.iter().find(|value| !is_plain_number(value)).map_or(example(Look::Number), String::as_str))
    } else {
        let note = format!(
            "{role} '{name}' is text made of digits, and was read as codes. If it is a quantity, cast it to a number."
        );
        return Ok((role == "feature").then_some(note));
    };
    let message = format!(
        "{role} '{name}' is text, but its {} distinct values look like {what}; one is '{}'. \
         Cast it, or tell the file's reader how it writes numbers, dates and missing values. \
         If the values are categories, {remedy}.",
        values.len(),
        shortened(example)
    );
    let many = if is_measured { MANY_WITH_UNITS } else { MANY };
    if values.len() >= many { Err(error!(Data, "{message}")) } else { Ok(Some(message)) }
}

/// A note if two of a feature's categories seem to be spellings of one.
pub(crate) fn respelt(name: &str, values: &[String]) -> Option<String> {
    // Among more values than this, ids that differ in case turn up by chance.
    const MAX_VALUES: usize = 10_000;
    let mut seen = HashMap::default();
    let mut values = values.iter().take_while(|_| values.len() <= MAX_VALUES);
    // macOS stores an accent as a character of its own, and Japanese keyboards type full-width letters.
    let plain = |value: &String| folded(&value.nfkc().collect::<String>()).trim_end_matches('.').to_owned();
    let (first, second) = values.find_map(|value| Some((seen.insert(plain(value), value)?, value)))?;
    Some(format!(
        "Feature '{name}' has categories that differ only in case, spaces, a final period or Unicode form; two are \
         '{}' and '{}'. If they mean the same, spell them alike. If not, name the column in the option 'categorical'.",
        shortened(first),
        shortened(second)
    ))
}

/// Whether people write this in place of a missing number.
fn is_stand_in(value: &str) -> bool {
    const WORDS: [&str; 12] =
        ["", "na", "nan", "null", "none", "nil", "missing", "unknown", "nd", "value", "div0", "ka"];
    let letters: String = value.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    WORDS.contains(&letters.as_str())
}

fn look(value: &str) -> Look {
    let is_digit = |c: char| c.is_ascii_digit();
    if !value.contains(is_digit) || value.len() > 40 {
        return Look::Other;
    }
    if value.chars().all(is_digit) {
        return Look::Digits;
    }
    if looks_like_date(value.trim()) {
        return Look::Date;
    }
    let is_dressing = |c: char| c.is_whitespace() || "+-−()%$€£¥₹<>".contains(c);
    let bare = value.trim_matches(is_dressing);
    let is_numeral = |text: &str| text.chars().all(|c| is_digit(c) || is_mark(c));
    let after_letters = bare.trim_start_matches(|c: char| c.is_ascii_uppercase());
    if is_numeral(bare) {
        if is_written_number(bare) { Look::Number } else { Look::Code }
    } else if bare.replace(',', ".").parse::<f64>().is_ok() {
        Look::Number
    } else if after_letters.starts_with(is_digit) && is_numeral(after_letters) {
        Look::Code
    } else if with_unit(value).is_some() {
        Look::Measure
    } else {
        Look::Other
    }
}

/// Whether a character may part a number's thousands or its decimals.
fn is_mark(c: char) -> bool {
    c.is_whitespace() || ".,'’".contains(c)
}

/// Whether digits and marks make a number in some country's spelling.
fn is_written_number(text: &str) -> bool {
    let is_whole = |text: &str| {
        let groups: Vec<&str> = text.split(is_mark).collect();
        let mut marks = text.chars().filter(|&c| is_mark(c));
        let (first, last) = (groups[0], groups[groups.len() - 1]);
        let Some(mark) = marks.next() else { return first.len() < 2 || !first.starts_with('0') };
        // India groups by twos, but for the last three digits.
        let middle = &groups[1..groups.len() - 1];
        let is_regular = middle.iter().all(|group| group.len() == 3) || middle.iter().all(|group| group.len() == 2);
        let is_even = marks.all(|other| other == mark) && is_regular && last.len() == 3;
        is_even && (1..=3).contains(&first.len()) && !first.starts_with('0')
    };
    let has_decimals = |mark: char| {
        text.split_once(mark).is_some_and(|(whole, decimals)| is_whole(whole) && !decimals.contains(is_mark))
    };
    let is_plain = !text.contains(is_mark);
    text.parse::<std::net::Ipv4Addr>().is_err()
        && (is_plain || is_whole(text) || has_decimals('.') || has_decimals(','))
}

/// The two parts of a number that is followed by a space and a short word.
fn with_unit(value: &str) -> Option<(&str, &str)> {
    let (number, unit) = value.trim().rsplit_once(char::is_whitespace)?;
    let number = number.trim_start_matches('-');
    let is_number = number.starts_with(|c: char| c.is_ascii_digit())
        && number.chars().all(|c| c.is_ascii_digit() || is_mark(c))
        && is_written_number(number);
    (is_number && unit.chars().count() <= 8 && unit.contains(char::is_alphabetic)).then_some((number, unit))
}

fn looks_like_date(value: &str) -> bool {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let is_short_number = |part: &str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_month = |part: &str| {
        part.chars().all(char::is_alphabetic) && MONTHS.iter().any(|month| part.to_lowercase().starts_with(month))
    };
    let day = value.split([' ', 'T']).next().unwrap_or_default();
    let is_numeric_day = ['/', '-', '.'].into_iter().any(|mark| {
        let parts: Vec<&str> = day.split(mark).collect();
        parts.len() == 3
            && parts.iter().all(|part| is_short_number(part))
            && parts[1].len() <= 2
            && parts.iter().all(|part| part.len() != 3)
            && day.len() <= 10
            // A version such as 2.0.3 has a part that no date has.
            && (parts[0].len() == 4 || parts[2].len() >= 2 || mark != '.')
            && !parts[1].trim_start_matches('0').is_empty()
    });
    let is_clock =
        day.contains(':') && day.split([':', '.']).take(3).all(|part| is_short_number(part) && part.len() <= 2);
    let words: Vec<&str> =
        value.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(3).collect();
    let is_spelt = words.len() == 3
        && words.iter().filter(|word| is_month(word)).count() == 1
        && words.iter().filter(|word| is_short_number(word)).count() == 2;
    is_numeric_day || is_clock || is_spelt
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(spell: impl Fn(u32) -> String, extra: &[&str]) -> Result<Option<String>> {
        let values: Vec<String> = (1..29).map(spell).chain(extra.iter().map(|text| text.to_string())).collect();
        check("feature", "x", &values, "say so")
    }

    #[test]
    fn numbers_and_dates_as_people_write_them_are_refused() {
        let spellings = [
            "#,5",
            "1,2#0",
            "$#",
            "# €",
            "#%",
            "-#",
            "(#)",
            "# 050",
            " #",
            "#.5",
            "#e-3",
            "#/12/2024",
            "2024-01-#",
            "#.1.24",
            "# Dec 2024",
            "March #, 2024",
            "2024-01-#T10:00:00Z",
            "10:#",
        ];
        for spelling in spellings {
            let error = verdict(|n| spelling.replace('#', &n.to_string()), &[]).expect_err(spelling);
            assert!(error.to_string().contains("feature 'x'"), "{error}");
        }
        for stray in ["NA", "n/a", "-", "#N/A", "?"] {
            assert!(verdict(|n| n.to_string(), &[stray]).unwrap_err().to_string().contains(&format!("'{stray}'")));
        }
    }

    #[test]
    fn codes_are_categories() {
        for spelling in ["0#", "N#AA", "100#-1234", "555-01#-2000", "user_#", "A#"] {
            assert!(verdict(|n| spelling.replace('#', &n.to_string()), &[]).is_ok(), "{spelling}");
        }
        assert!(verdict(|n| n.to_string(), &["2A", "2B"]).is_ok());
        for spelling in ["10.0.0.#", "192.168.100.1#", "2.#.3", "1.0.#", "0#.45", "1.2.3.4.#", "# 12 34 56", "# Elm"] {
            assert!(verdict(|n| spelling.replace('#', &n.to_string()), &[]).is_ok(), "{spelling}");
        }
        assert_eq!(verdict(|n| format!("4{n}.9"), &["V45.81", "E849.0"]).unwrap(), None);
    }

    #[test]
    fn many_numbers_with_one_unit_are_refused_and_a_few_get_a_note() {
        let values = |count: u32, unit: fn(u32) -> &'static str| -> Vec<String> {
            (0..count).map(|n| format!("{n}.5 {}", unit(n))).collect()
        };
        assert!(check("target", "y", &values(200, |_| "kg"), "").unwrap_err().to_string().contains("'0.5 kg'"));
        assert!(check("feature", "x", &values(40, |_| "kg"), "").unwrap().is_some());
        assert_eq!(check("feature", "x", &values(200, |n| ["Elm", "Oak"][n as usize % 2]), "").unwrap(), None);
    }

    #[test]
    fn spellings_of_one_category_get_a_note() {
        let note = |values: &[&str]| respelt("town", &values.iter().map(|v| v.to_string()).collect::<Vec<_>>());
        assert!(note(&[" Bern ", "Basel", "bern"]).unwrap().contains("' Bern ' and 'bern'"));
        for pair in [["Zürich", "Zu\u{308}rich"], ["Bern", "Ｂｅｒｎ"], ["Bern", "Bern."]] {
            assert!(note(&pair).is_some(), "{pair:?}");
        }
        assert_eq!(note(&["Basel", "Bern", "", "Zürich", "Zurich"]), None);
    }
}
