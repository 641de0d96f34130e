//! Parses numbers with either decimal mark, with thousands separators, and with accounting notation such as `(12)`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum DecimalMark {
    #[default]
    Point,
    Comma,
}

/// The form of a number as programs write it: `-12`, `12.5` or `1.25e1`.
pub(super) struct PlainNumber {
    pub n_whole_digits: usize,
    /// `None` if there is no point.
    pub n_decimals: Option<usize>,
    pub has_exponent: bool,
    /// Whether the first digit before the point is 0.
    pub starts_with_zero: bool,
}

impl PlainNumber {
    #[inline(always)]
    pub fn parse(text: &str) -> Option<Self> {
        let count_digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let n_whole_digits = count_digits(unsigned);
        let (n_decimals, rest) = match &unsigned[n_whole_digits..] {
            [b'.', decimals @ ..] => {
                let n_decimals = count_digits(decimals);
                (Some(n_decimals), &decimals[n_decimals..])
            }
            rest => (None, rest),
        };
        let has_exponent = match rest {
            [] => false,
            [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..]
                if !power.is_empty() && count_digits(power) == power.len() =>
            {
                true
            }
            _ => return None,
        };
        let has_digits = n_whole_digits + n_decimals.unwrap_or(0) > 0;
        has_digits.then(|| Self { n_whole_digits, n_decimals, has_exponent, starts_with_zero: unsigned[0] == b'0' })
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.n_decimals.is_none() && !self.has_exponent
    }

    /// Returns whether the point could also be a thousands separator, as in `5.177`.
    #[inline]
    pub fn may_be_grouped(&self) -> bool {
        self.n_decimals == Some(3) && self.n_whole_digits <= 3 && self.n_whole_digits > 0 && !self.starts_with_zero
    }
}

/// Rewrites a number in the form of a [`PlainNumber`]. Returns `None` if `text` is not a number with this decimal mark.
pub(super) fn to_plain(text: &str, mark: DecimalMark) -> Option<Cow<'_, str>> {
    let (decimal, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if PlainNumber::parse(text).is_some_and(|plain| mark == DecimalMark::Point || plain.n_decimals.is_none()) {
        return Some(text.into());
    }
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (sign, unsigned) = match in_brackets.or(text.strip_prefix(['-', '−'])).or(text.strip_suffix('-')) {
        Some(unsigned) => ("-", unsigned),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, decimals) = unsigned.split_once(decimal).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    // An ordinary space is not a separator here, because it groups telephone numbers and postcodes as often as
    // thousands.
    let groups: Vec<&str> = whole.split([grouping, '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // India groups by twos, except for the last three digits.
        let is_regular = [3, 2].iter().any(|&size| middle.iter().all(|group| group.len() == size));
        let has_only_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        let has_valid_ends = (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3;
        if !(is_regular && has_only_digits && has_valid_ends) {
            return None;
        }
    }
    let mut plain = sign.to_owned() + &groups.concat();
    plain.extend(decimals.into_iter().flat_map(|decimals| [".", decimals]));
    (!unsigned.starts_with('-') && PlainNumber::parse(&plain).is_some()).then_some(plain.into())
}

/// Parses a word for a non-finite number, such as `NaN`, `inf` or `-Infinity`.
pub(super) fn parse_non_finite(text: &str) -> Option<f64> {
    let has_no_digit = !text.bytes().any(|byte| byte.is_ascii_digit());
    has_no_digit.then(|| text.parse().ok()).flatten()
}

/// Parses a cell twice: first with a point as the decimal mark, and then with a comma.
pub(crate) fn parse_with_each_mark(cell: &str) -> [Option<f64>; 2] {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| to_plain(cell.trim(), mark)?.parse().ok())
}
