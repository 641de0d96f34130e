//! Parses a length of time that an option gives as text.

const SECOND: i128 = 1_000_000_000;

/// The unit of a length of time. Months and days vary in length, so they are not converted to nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DurationUnit {
    /// No unit, for times that are plain numbers.
    Steps,
    Months,
    Days,
    BusinessDays,
    Nanoseconds,
}

/// Parses a count and a unit, written as in Polars' durations (`15m`) or in words (`15 minutes`).
///
/// A missing count means 1. Returns `None` if the text is not a duration, or if its count is absurdly large.
pub fn parse_duration(text: &str) -> Option<(i128, DurationUnit)> {
    use DurationUnit::*;
    let (digits, word) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let count: i128 = if digits.is_empty() && !word.is_empty() { 1 } else { digits.parse().ok()? };
    let word = word.trim();
    let (size, unit) = match word.strip_suffix('s').filter(|_| word.len() > 3).unwrap_or(word) {
        "" | "i" => (1, Steps),
        "y" | "year" => (12, Months),
        "q" | "quarter" => (3, Months),
        "mo" | "month" => (1, Months),
        "w" | "week" => (7, Days),
        "d" | "day" => (1, Days),
        "bd" | "business day" => (1, BusinessDays),
        "h" | "hour" => (3_600 * SECOND, Nanoseconds),
        "m" | "minute" => (60 * SECOND, Nanoseconds),
        "s" | "second" => (SECOND, Nanoseconds),
        "ms" => (1_000_000, Nanoseconds),
        "us" => (1_000, Nanoseconds),
        "ns" => (1, Nanoseconds),
        _ => return None,
    };
    (count < 1 << 48).then(|| (count * size, unit))
}
