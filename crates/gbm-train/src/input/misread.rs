//! Detects numbers and dates that a file reader left as text. As categories they would lose their order.
//!
//! Each distinct value is classified by its appearance, and the column is judged by the counts. Anything that could be
//! a column of codes is accepted.

use foldhash::HashMap;
use gbm_base::data::{is_missing_marker, normalise_spelling};
use gbm_base::error::shorten;
use gbm_base::{Result, error};

/// With this many distinct values, a misread column is an error rather than a note.
const MIN_VALUES_TO_REFUSE: usize = 25;
/// Numbers with a unit need more, because terms and sizes such as `36 months` are often meant as categories.
const MIN_MEASURES_TO_REFUSE: usize = 100;
/// A text of more bytes than this is neither a number nor a date.
const MAX_VALUE_BYTES: usize = 40;
const MAX_UNIT_CHARS: usize = 8;

/// What one text looks like.
#[derive(Clone, Copy, PartialEq)]
enum Appearance {
    /// Digits alone, as in a postcode.
    Digits,
    /// A number with a sign, a separator, an exponent or a currency symbol: `-3`, `1,200.5`, `$7`.
    Number,
    /// A number and a unit: `12.5 kg`.
    Measure,
    /// A date or a time of day.
    Date,
    /// Close to a number, but not as anyone writes one: `10.0.0.1`, `2.10.3`, `008.45`, `V45.81`.
    Code,
    Other,
}

/// The number of distinct values that have each [`Appearance`].
#[derive(Default)]
struct AppearanceCounts {
    digits: usize,
    numbers: usize,
    measures: usize,
    dates: usize,
    codes: usize,
    others: usize,
}

impl AppearanceCounts {
    fn add(&mut self, appearance: Appearance) {
        *match appearance {
            Appearance::Digits => &mut self.digits,
            Appearance::Number => &mut self.numbers,
            Appearance::Measure => &mut self.measures,
            Appearance::Date => &mut self.dates,
            Appearance::Code => &mut self.codes,
            Appearance::Other => &mut self.others,
        } += 1;
    }
}

/// Returns a note if the distinct `values` of a text column look like numbers or dates, or an error if they are many.
///
/// `role` is "feature" or "target". `remedy` tells the user how to keep the values as categories.
pub fn check_text_values(role: &str, name: &str, values: &[String], remedy: &str) -> Result<Option<String>> {
    // A column of numbers has few other values: spellings of "missing", perhaps a repeated header, and typing errors.
    let max_strays = 5 + values.len() / 50;
    let max_codes = 1 + values.len() / 100;
    let mut counts = AppearanceCounts::default();
    for value in values {
        counts.add(classify(value));
        if counts.others > max_strays || counts.codes > max_codes {
            return Ok(None);
        }
    }
    let AppearanceCounts { digits, numbers, measures, dates, codes, others } = counts;
    let first = |wanted: Appearance| values.iter().find(|value| classify(value) == wanted).map_or("", String::as_str);

    // Addresses such as `12 High` look like measures too, but a column of measures has only one unit.
    let first_unit = unit_of(first(Appearance::Measure));
    let are_measures = measures > 2 * (digits + numbers + dates + codes + others) + 3
        && values.iter().filter_map(|value| unit_of(value)).all(|unit| Some(unit) == first_unit);
    let strays = measures + codes + others;
    let are_numbers_or_dates = digits + numbers + dates >= 2 * strays + 3 && strays <= max_strays;
    if !are_measures && !are_numbers_or_dates {
        return Ok(None);
    }

    let (description, example) = if are_measures {
        ("numbers", first(Appearance::Measure))
    } else if dates > digits + numbers {
        ("dates or times", first(Appearance::Date))
    } else if numbers > 0 || values.iter().any(|value| is_missing_marker(value)) {
        // The best example is a value that kept the file reader from seeing numbers.
        let unparsable = values.iter().find(|value| !value.parse::<f64>().is_ok_and(f64::is_finite));
        ("numbers", unparsable.map_or(first(Appearance::Number), String::as_str))
    } else {
        let note = format!(
            "{role} '{name}' is text made of digits, and was read as codes. If it is a quantity, cast it to a number."
        );
        return Ok((role == "feature").then_some(note));
    };
    let message = format!(
        "{role} '{name}' is text, but its {} distinct values look like {description}; one is '{}'. \
         Cast it, or tell the file's reader how it writes numbers, dates and missing values. \
         If the values are categories, {remedy}.",
        values.len(),
        shorten(example)
    );
    let min_to_refuse = if are_measures { MIN_MEASURES_TO_REFUSE } else { MIN_VALUES_TO_REFUSE };
    if values.len() >= min_to_refuse { Err(error!(Data, "{message}")) } else { Ok(Some(message)) }
}

/// Returns two of the distinct `values` that seem to be different spellings of the same one.
pub(super) fn find_spelling_variants(values: &[String]) -> Option<(&String, &String)> {
    // Among more values than this, ids that differ only in case occur by chance.
    const MAX_VALUES: usize = 10_000;
    if values.len() > MAX_VALUES {
        return None;
    }
    let mut spellings = HashMap::default();
    values.iter().find_map(|value| Some((spellings.insert(normalise_spelling(value), value)?, value)))
}

/// Returns a note if two of a feature's categories seem to be different spellings of the same one.
pub(super) fn note_on_spelling_variants(name: &str, values: &[String]) -> Option<String> {
    let (first, second) = find_spelling_variants(values)?;
    Some(format!(
        "Feature '{name}' has categories that differ only in case, spaces, a final period or Unicode form; two are \
         '{}' and '{}'. If they mean the same, spell them alike. If not, name the column in the option 'categorical'.",
        shorten(first),
        shorten(second)
    ))
}

fn classify(value: &str) -> Appearance {
    let is_digit = |c: char| c.is_ascii_digit();
    if !value.contains(is_digit) || value.len() > MAX_VALUE_BYTES {
        return Appearance::Other;
    }
    if value.chars().all(is_digit) {
        return Appearance::Digits;
    }
    if is_date_or_time(value.trim()) {
        return Appearance::Date;
    }
    let is_decoration = |c: char| c.is_whitespace() || "+-−()%$€£¥₹<>".contains(c);
    let bare = value.trim_matches(is_decoration);
    let is_numeral = |text: &str| text.chars().all(|c| is_digit(c) || is_separator(c));
    let after_letters = bare.trim_start_matches(|c: char| c.is_ascii_uppercase());
    if is_numeral(bare) {
        if is_written_number(bare) { Appearance::Number } else { Appearance::Code }
    } else if bare.replace(',', ".").parse::<f64>().is_ok() {
        Appearance::Number
    } else if after_letters.starts_with(is_digit) && is_numeral(after_letters) {
        Appearance::Code
    } else if unit_of(value).is_some() {
        Appearance::Measure
    } else {
        Appearance::Other
    }
}

/// Whether a character can separate a number's thousands or its decimals.
fn is_separator(c: char) -> bool {
    c.is_whitespace() || ".,'’".contains(c)
}

/// Whether a text of digits and separators is a number, as it is written in some country.
fn is_written_number(text: &str) -> bool {
    let has_decimals_after = |point: char| {
        let parts = text.split_once(point);
        parts.is_some_and(|(integer, decimals)| is_written_integer(integer) && !decimals.contains(is_separator))
    };
    let is_ip_address = text.parse::<std::net::Ipv4Addr>().is_ok();
    let has_only_digits = !text.contains(is_separator);
    !is_ip_address
        && (has_only_digits || is_written_integer(text) || has_decimals_after('.') || has_decimals_after(','))
}

/// Whether a text of digits and separators is an integer with no leading zero, and with its thousands grouped
/// regularly.
fn is_written_integer(text: &str) -> bool {
    let groups: Vec<&str> = text.split(is_separator).collect();
    let (first, last) = (groups[0], groups[groups.len() - 1]);
    let mut separators = text.chars().filter(|&c| is_separator(c));
    let Some(separator) = separators.next() else { return first.len() < 2 || !first.starts_with('0') };
    let has_one_separator = separators.all(|other| other == separator);
    // India groups digits in twos, apart from the last three.
    let middle = &groups[1..groups.len() - 1];
    let is_regular = middle.iter().all(|group| group.len() == 3) || middle.iter().all(|group| group.len() == 2);
    has_one_separator && is_regular && last.len() == 3 && (1..=3).contains(&first.len()) && !first.starts_with('0')
}

/// Returns the unit, if `value` is a number followed by a space and a short word.
fn unit_of(value: &str) -> Option<&str> {
    let (number, unit) = value.trim().rsplit_once(char::is_whitespace)?;
    let number = number.trim_start_matches('-');
    let is_number = number.starts_with(|c: char| c.is_ascii_digit())
        && number.chars().all(|c| c.is_ascii_digit() || is_separator(c))
        && is_written_number(number);
    (is_number && unit.chars().count() <= MAX_UNIT_CHARS && unit.contains(char::is_alphabetic)).then_some(unit)
}

fn is_date_or_time(value: &str) -> bool {
    // In a timestamp, a space or a `T` follows the date.
    let first_word = value.split([' ', 'T']).next().unwrap_or_default();
    ['/', '-', '.'].into_iter().any(|separator| is_numeric_date(first_word, separator))
        || is_time_of_day(first_word)
        || is_date_with_month_name(value)
}

/// Whether `text` is a date such as `2024-01-31` or `31.1.24`.
fn is_numeric_date(text: &str, separator: char) -> bool {
    let parts: Vec<&str> = text.split(separator).collect();
    let [first, middle, last] = parts[..] else { return false };
    let has_date_parts = parts.iter().all(|part| is_short_number(part) && part.len() != 3);
    let has_day_or_month_in_middle = middle.len() <= 2 && !middle.trim_start_matches('0').is_empty();
    // A version such as 2.1.3 has no part that could be a year.
    let is_version = separator == '.' && first.len() != 4 && last.len() < 2;
    has_date_parts && has_day_or_month_in_middle && text.len() <= 10 && !is_version
}

/// Whether `text` is a time such as `10:30` or `10:30:15.250`.
fn is_time_of_day(text: &str) -> bool {
    text.contains(':') && text.split([':', '.']).take(3).all(|part| is_short_number(part) && part.len() <= 2)
}

/// Whether `text` starts with a date such as `31 Dec 2024` or `March 3, 2024`.
fn is_date_with_month_name(text: &str) -> bool {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let is_month = |word: &str| {
        word.chars().all(char::is_alphabetic) && MONTHS.iter().any(|month| word.to_lowercase().starts_with(month))
    };
    let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(3).collect();
    words.len() == 3
        && words.iter().filter(|word| is_month(word)).count() == 1
        && words.iter().filter(|word| is_short_number(word)).count() == 2
}

/// Whether `text` is one to four digits.
fn is_short_number(text: &str) -> bool {
    (1..=4).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a column that holds the numbers 1 to 28 as `spell` writes them, and the `extra` values.
    fn check_column(spell: impl Fn(u32) -> String, extra: &[&str]) -> Result<Option<String>> {
        let values: Vec<String> = (1..29).map(spell).chain(extra.iter().map(|text| text.to_string())).collect();
        check_text_values("feature", "x", &values, "say so")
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
            let error = check_column(|n| spelling.replace('#', &n.to_string()), &[]).expect_err(spelling);
            assert!(error.to_string().contains("feature 'x'"), "{error}");
        }
        for stray in ["NA", "n/a", "-", "#N/A", "?"] {
            assert!(check_column(|n| n.to_string(), &[stray]).unwrap_err().to_string().contains(&format!("'{stray}'")));
        }
    }

    #[test]
    fn codes_are_categories() {
        for spelling in ["0#", "N#AA", "100#-1234", "555-01#-2000", "user_#", "A#"] {
            assert!(check_column(|n| spelling.replace('#', &n.to_string()), &[]).is_ok(), "{spelling}");
        }
        assert!(check_column(|n| n.to_string(), &["2A", "2B"]).is_ok());
        for spelling in ["10.0.0.#", "192.168.100.1#", "2.#.3", "1.0.#", "0#.45", "1.2.3.4.#", "# 12 34 56", "# Elm"] {
            assert!(check_column(|n| spelling.replace('#', &n.to_string()), &[]).is_ok(), "{spelling}");
        }
        assert_eq!(check_column(|n| format!("4{n}.9"), &["V45.81", "E849.0"]).unwrap(), None);
    }

    #[test]
    fn many_numbers_with_one_unit_are_refused_and_a_few_get_a_note() {
        let values = |count: u32, unit: fn(u32) -> &'static str| -> Vec<String> {
            (0..count).map(|n| format!("{n}.5 {}", unit(n))).collect()
        };
        assert!(
            check_text_values("target", "y", &values(200, |_| "kg"), "").unwrap_err().to_string().contains("'0.5 kg'")
        );
        assert!(check_text_values("feature", "x", &values(40, |_| "kg"), "").unwrap().is_some());
        assert_eq!(
            check_text_values("feature", "x", &values(200, |n| ["Elm", "Oak"][n as usize % 2]), "").unwrap(),
            None
        );
    }

    #[test]
    fn spellings_of_one_category_get_a_note() {
        let note = |values: &[&str]| {
            note_on_spelling_variants("town", &values.iter().map(|v| v.to_string()).collect::<Vec<_>>())
        };
        assert!(note(&[" Bern ", "Basel", "bern"]).unwrap().contains("' Bern ' and 'bern'"));
        for pair in [["Zürich", "Zu\u{308}rich"], ["Bern", "Ｂｅｒｎ"], ["Bern", "Bern."]] {
            assert!(note(&pair).is_some(), "{pair:?}");
        }
        assert_eq!(note(&["Basel", "Bern", "", "Zürich", "Zurich"]), None);
    }
}
