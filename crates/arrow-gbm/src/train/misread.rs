//! Notices numbers and dates that a file reader left as text. As categories they would lose their order.

use crate::Result;
use crate::error::error;

/// From this many distinct values on, such a column is an error rather than a note.
const MANY: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Look {
    /// Digits alone, as a postcode has.
    Digits,
    Number,
    Date,
    Other,
}

/// A note for the user, or an error, if the distinct `values` of a column look misread.
/// `remedy` says how to keep them as they are.
pub(super) fn check(role: &str, name: &str, values: &[String], remedy: &str) -> Result<Option<String>> {
    let mut counts = [0; 4];
    for value in values {
        counts[look(value) as usize] += 1;
        // A file has only a few spellings of "missing", and perhaps a repeated header.
        if counts[Look::Other as usize] > 5 + values.len() / 50 {
            return Ok(None);
        }
    }
    let [digits, numbers, dates, others] = counts;
    if digits + numbers + dates < 2 * others + 3 {
        return Ok(None);
    }
    let example = |wanted: Look| values.iter().find(|value| look(value) == wanted).map_or("", String::as_str);
    let is_plain_number = |value: &&String| value.parse::<f64>().is_ok_and(f64::is_finite);
    let (what, example) = if dates > digits + numbers {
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
        "{role} '{name}' is text, but its {} distinct values look like {what}; one is '{example}'. \
         Cast it, or tell the file's reader how it writes numbers, dates and missing values. \
         If the values are categories, {remedy}.",
        values.len()
    );
    if values.len() >= MANY { Err(error!(Data, "{message}")) } else { Ok(Some(message)) }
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
    let is_grouped = bare.chars().all(|c| is_digit(c) || c.is_whitespace() || ".,'’".contains(c));
    if is_grouped || bare.replace(',', ".").parse::<f64>().is_ok() { Look::Number } else { Look::Other }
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
            "1 0#",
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
    }
}
